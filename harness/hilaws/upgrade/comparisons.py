"""Running the sides of `hilaws upgrade` and `hilaws matrix`."""

import itertools
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from hilaws import files
from hilaws.errors import SetupError
from hilaws.jobs import Job
from hilaws.upgrade import changes, environments, uv
from hilaws.upgrade.changes import Run
from hilaws.upgrade.environments import Builder, Environment
from hilaws.upgrade.probe import Request
from hilaws.upgrade.reports import Change, Comparison, Side


@dataclass
class Runner:
    job: Job
    builder: Builder
    scratch: Path
    workers: int | None
    timeout: int
    built: dict[str, Environment] = field(default_factory=dict)
    runs: int = 0

    def environment(self, name: str) -> Environment:
        if name not in self.built:
            print(f"preparing JAX {name}", file=sys.stderr)
            try:
                self.built[name] = self.builder.build(environments.requirement_for(name))
            except SetupError as error:
                raise SetupError(f"cannot install JAX {name}: {error}") from error
        return self.built[name]

    def run(self, name: str, job: Job | None = None, doing: str = "checking") -> Run:
        self.runs += 1
        folder = self.scratch / str(self.runs)
        try:
            environment = self.environment(name)
        except SetupError as error:
            return Run(Side(name, "unknown", str(error)), folder)
        job = replace(job or self.job, record=str(folder))
        request = Request(name, f"{doing} on {name}", job, self.workers, self.timeout)
        files.write(folder / "request", msgspec.json.encode(request))
        command: list[str | Path] = [
            environment.python,
            "-P",
            "-m",
            "hilaws.upgrade.probe",
            folder / "request",
            folder / "answer",
        ]
        with subprocess.Popen(command, env=os.environ | environment.variables) as process:
            try:
                status = process.wait()
            finally:
                process.terminate()
        if status or not (folder / "answer").exists():
            return Run(Side(name, "unknown", f"the run ended with status {status}"), folder)
        side = msgspec.json.decode((folder / "answer").read_bytes(), type=Side)
        return Run(replace(side, packages=environment.pins), folder)

    def only(self, found: Sequence[Change]) -> Job:
        """The job, narrowed to the cases that changed."""
        only: dict[str, list[str]] = {}
        for change in found:
            only.setdefault(change.id, []).extend(change.cases)
        return replace(self.job, only=only, shard=(1, 1), shrink=False)

    def with_evidence(self, found: list[Change], old: Run, new: Run) -> list[Change]:
        """Shrink the regressions, and save their scripts, even where a ledger knows of them."""
        regressions = [change for change in found if change.failure and change.cases]
        if not regressions:
            return found
        job = replace(self.only(regressions), ledgers=False, shrink=True)
        results = {
            r.id: r for r in self.run(new.side.name, job, "shrinking").side.results if r.failure
        }

        def completed(change: Change) -> Change:
            if change not in regressions or change.id not in results:
                return change
            change = changes.with_failure(change, results[change.id], old.side, new.side)
            script = Path(change.failure.script_file if change.failure else "")
            return replace(change, script=files.read_text(script) if script.is_file() else "")

        return list(map(completed, found))

    def report(self, runs: Sequence[Run], found: list[Change]) -> Comparison:
        sides = [
            replace(run.side, results=[replace(r, outcomes={}) for r in run.side.results])
            for run in runs
        ]
        job = self.job
        return Comparison(
            seed=job.seed, profile=job.profile, shard=job.shard, changes=found, sides=sides
        ).concluded()


def upgrade(runner: Runner, old_name: str, new_name: str) -> Comparison:
    for name in (new_name, old_name):  # before anything slow
        runner.environment(name)
    old = runner.run(old_name)
    if old.side.state != "checked":
        raise SetupError(f"cannot check on JAX {old_name}: {old.side.problem}")
    new = runner.run(new_name)
    found = changes.between(old, new)

    def shown_by(release: str, left: list[Change]) -> list[Change] | None:
        run = runner.run(release, runner.only(left), "replaying")
        if run.side.state == "unknown":
            return None
        shown = {(change.id, change.kind) for change in changes.between(old, run)}
        if run.side.state == "unimportable" and new.side.state != "unimportable":
            return None
        return [change for change in left if (change.id, change.kind) in shown]

    if found:
        found = changes.first_releases(
            found, _releases_between(runner, old.side, new.side), shown_by
        )
    return runner.report([old, new], runner.with_evidence(found, old, new))


def _releases_between(runner: Runner, old: Side, new: Side) -> list[str]:
    """From the old side's neighbour to the new side's, which for a downgrade is newest first."""
    a, b = (Version(Version(side.jax).public) for side in (old, new))
    listed = (
        uv.releases(runner.builder.interpreter, SpecifierSet(f">{min(a, b)},<{max(a, b)}"))
        if a != b
        else []
    )
    return [str(release) for release in sorted(listed, reverse=b < a)]


def matrix(runner: Runner, wanted: SpecifierSet) -> Comparison:
    names = [str(release) for release in uv.releases(runner.builder.interpreter, wanted)]
    if not names:
        raise SetupError(f"the index has no release of JAX in the range {wanted}")
    runs = [runner.run(name) for name in reversed(names)][::-1]
    if not any(run.side.state == "checked" for run in runs):
        raise SetupError(f"cannot check on any release; on {names[-1]}: {runs[-1].side.problem}")
    found: list[Change] = []
    known = [i for i, run in enumerate(runs) if run.side.state != "unknown"]
    for i, j in itertools.pairwise(known):
        step = runner.with_evidence(changes.between(runs[i], runs[j]), runs[i], runs[j])
        found += [replace(change, unknown_releases=tuple(names[i + 1 : j])) for change in step]
    return runner.report(runs, found)
