"""Running the sides of `hilaws upgrade` and `hilaws matrix`."""

import itertools
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from hilaws.errors import SetupError
from hilaws.run.options import Options
from hilaws.storage import files
from hilaws.upgrade import changes, children, credentials, environments, uv, worsening
from hilaws.upgrade.changes import Run
from hilaws.upgrade.environments import Builder, Environment
from hilaws.upgrade.probe import Answer, Request
from hilaws.upgrade.reports import Change, Comparison, Side

NEXT = "next"


@dataclass
class Runner:
    options: Options
    builder: Builder
    scratch: Path
    built: dict[str, Environment] = field(default_factory=dict)
    flags: dict[str, tuple[str, ...]] = field(default_factory=dict)
    runs: int = 0

    def add_flagged(self, name: str, release: str, flags: tuple[str, ...]) -> None:
        """A side that is `release` with some of JAX's flags on."""
        plain = self.environment(release)
        variables = plain.variables | {flag.upper(): "1" for flag in flags}
        self.built[name], self.flags[name] = replace(plain, variables=variables), flags

    def environment(self, name: str) -> Environment:
        if name not in self.built:
            shown = credentials.abridged(name)
            print(f"preparing JAX {shown}", file=sys.stderr)
            try:
                self.built[name] = self.builder.build(environments.requirement_for(name))
            except SetupError as error:
                raise SetupError(f"cannot install JAX {shown}: {error}") from error
        return self.built[name]

    def run(self, name: str, options: Options | None = None, doing: str = "checking") -> Run:
        self.runs += 1
        folder, shown = self.scratch / str(self.runs), credentials.abridged(name)
        try:
            environment = self.environment(name)
        except SetupError as error:
            return Run(Side(shown, "unknown", str(error)), folder)
        request = Request(
            name=shown,
            label=f"{doing} on {shown}",
            options=replace(options or self.options, record=str(folder)),
            versions=environment.versions,
            parent=os.getpid(),
        )
        files.write(folder / "request", msgspec.json.encode(request))
        probe = str(environment.python), "-P", "-m", "hilaws.upgrade.probe"
        command = [*probe, str(folder / "request"), str(folder / "answer")]
        status = children.run(command, os.environ | environment.variables).returncode
        if status or not (folder / "answer").exists():
            return Run(Side(shown, "unknown", f"the run ended with status {status}"), folder)
        answer = msgspec.json.decode((folder / "answer").read_bytes(), type=Answer)
        packages = list(map(credentials.abridged, environment.pins))
        side = replace(answer.side, packages=packages, held_back=environment.held_back)
        side = replace(side, flags=self.flags.get(name, ()))
        return Run(side, folder, answer.unmatched)

    def replay(self, name: str, found: Sequence[Change]) -> Run:
        """Run the checks that changed. Each runs whole, as its status depends on every case."""
        only: dict[str, list[str]] = {change.id: [] for change in found}
        return self.run(name, replace(self.options, only=only, shard=(1, 1)), "replaying")

    def with_evidence(self, found: list[Change], old: Run, new: Run, name: str) -> list[Change]:
        """Shrink the regressions, and save their scripts, even where a ledger knows of them."""
        regressions = [change for change in found if change.failure and change.cases]
        if not regressions:
            return found
        only = {change.id: list(change.cases) for change in regressions}
        options = replace(self.options, only=only, shard=(1, 1), ledgers=False, shrink=True)
        shrunk = {r.id: r.failure for r in self.run(name, options, "shrinking").side.results}

        def completed(change: Change) -> Change:
            failure = shrunk.get(change.id)
            if change not in regressions or failure is None or change.failure is None:
                return change
            # Without ledgers the check can stop at an exception, short of the wrong answer.
            if worsening.is_wrong_answer(change.failure) and not worsening.is_wrong_answer(failure):
                return change
            change = changes.with_failure(change, failure, old.side, new.side)
            script = Path(failure.script_file)
            return replace(change, script=files.read_text(script) if script.is_file() else "")

        return list(map(completed, found))

    def report(self, runs: Sequence[Run], found: list[Change]) -> Comparison:
        sides = [
            replace(run.side, results=[replace(r, outcomes={}) for r in run.side.results])
            for run in runs
        ]
        options = self.options
        return Comparison(
            seed=options.seed,
            profile=options.profile.name,
            shard=options.shard,
            subjects=options.subjects,
            laws=options.laws,
            changes=found,
            sides=sides,
        ).concluded()


def upgrade(runner: Runner, old_name: str, new_name: str) -> Comparison:
    if old_name == NEXT:
        raise SetupError("next can only be the new side, as in `hilaws upgrade installed next`")
    if new_name == NEXT:
        return _upgrade_to_next(runner, old_name)
    runner.environment(new_name)  # before anything slow
    old, new = _checked(runner, old_name), runner.run(new_name)
    if found := changes.between(old, new):
        releases = _releases_between(runner, old.side, new.side)
        found = changes.first_releases(found, releases, partial(_shown_by, runner, old, new))
    return runner.report([old, new], runner.with_evidence(found, old, new, new_name))


def _upgrade_to_next(runner: Runner, release: str) -> Comparison:
    """Each change is laid to the first flag that shows it alone, and shrunk under that flag."""
    old = _checked(runner, release)
    if not (flags := old.side.coming):
        raise SetupError(f"JAX {old.side.label} has no flag that is off and marked as an upgrade")
    runner.add_flagged(NEXT, release, flags)
    for flag in flags:
        runner.add_flagged(flag, release, (flag,))
    new = runner.run(NEXT)
    by_side: dict[str, list[Change]] = {}
    shown_by = partial(_shown_by, runner, old, new)
    for change in changes.first_releases(changes.between(old, new), flags, shown_by):
        side = change.first_release
        flagged = replace(change, first_release=NEXT, flags=runner.flags[side])
        by_side.setdefault(side, []).append(flagged)
    found = [c for side, own in by_side.items() for c in runner.with_evidence(own, old, new, side)]
    return runner.report([old, new], found)


def _checked(runner: Runner, name: str) -> Run:
    runner.environment(name)
    run = runner.run(name)
    if run.side.state != "checked":
        raise SetupError(f"cannot check on JAX {run.side.name}: {run.side.problem}")
    _require_matches([run])
    return run


def _shown_by(
    runner: Runner, old: Run, new: Run, name: str, left: list[Change]
) -> list[Change] | None:
    run = runner.replay(name, left)
    if run.side.state == "unimportable" and new.side.state != "unimportable":
        return None
    return changes.shown_again(left, old, run)


def _require_matches(runs: Sequence[Run]) -> None:
    """A pattern may stop matching, as a check can go away. One that never matched is a typo."""
    unmatched = [set(run.unmatched) for run in runs if run.side.state == "checked"]
    if typos := set.intersection(*unmatched):
        raise SetupError(f"no check matches {min(typos)!r}; `hilaws laws` lists the laws")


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
    _require_matches(runs)
    found: list[Change] = []
    known = [i for i, run in enumerate(runs) if run.side.state != "unknown"]
    for i, j in itertools.pairwise(known):
        step = runner.with_evidence(changes.between(runs[i], runs[j]), runs[i], runs[j], names[j])
        found += [replace(change, unknown_releases=tuple(names[i + 1 : j])) for change in step]
    return runner.report(runs, found)
