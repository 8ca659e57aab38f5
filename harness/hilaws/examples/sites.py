"""Where an example call was made, and getting back to it to replay a case.

A function with a name, called on plain data, is imported and given the saved arguments. Any other
call is reached by running its test or script again, up to that call.
"""

import contextlib
import inspect
import io
import os
import runpy
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hilaws.arrays import Function, Pytree
from hilaws.declare.subject import Subject
from hilaws.errors import SetupError
from hilaws.examples import encoding, noting
from hilaws.examples.inferring import from_example
from hilaws.examples.primitives import subject_for
from hilaws.generate.cases import Case
from hilaws.report.results import Report
from hilaws.run import loading, origins

MAX_REMEMBERED = 32
Replay = Callable[[Subject], Report]
_turns: Counter[tuple[str, ...]] = Counter()  # how often each site has made each call
_failed: dict[tuple[object, ...], Subject] = {}


class _Reached(BaseException):
    """Ends a test or script at the call that was looked for."""


@dataclass
class _Visit:
    call: dict[str, Any]
    replay: Replay
    passed: int = 0  # calls that look like it
    outcome: Report | BaseException | None = None

    def offer(self, subject: Subject) -> None:
        assert subject.given
        if self.outcome is None and subject.given.is_the_call_of(self.call):
            self.passed += 1
            if self.passed > self.call.get("turn", 0):
                try:
                    self.outcome = self.replay(subject)
                except BaseException as error:  # which the test or script must not see
                    self.outcome = error
        if self.outcome is not None:
            raise _Reached


_visit: _Visit | None = None


def located(
    subject: Subject, fn: Function, args: Pytree, keywords: dict[str, Pytree]
) -> tuple[Subject, str]:
    """The subject with what a replay needs to find it, and the source to look in."""
    assert subject.given
    if _visit:
        _visit.offer(subject)
    saved, source = subject.given.saved, _named(fn)
    try:
        saved = saved | {"args": encoding.encoded(args), "keywords": encoding.encoded(keywords)}
    except encoding.NotData:
        source = ""
    if not source:
        source, is_main = _running()
        key = source, subject.name, subject.given.signature
        saved = subject.given.saved | {"turn": _turns[key], "main": is_main}
        _turns[key] += 1
    return replace(subject, given=replace(subject.given, saved=saved)), source


def remember(subject: Subject, source: str) -> None:
    """Keep a subject that failed, for a replay in this process."""
    assert subject.given
    _failed[_key(source, subject.given.saved)] = subject
    if len(_failed) > MAX_REMEMBERED:
        del _failed[next(iter(_failed))]


def _key(source: str, call: dict[str, Any]) -> tuple[object, ...]:
    return source, *(repr(call.get(name)) for name in ("name", "signature", "turn"))


def _own_file(namespace: dict[str, Any]) -> str:
    path = Path(namespace.get("__file__") or "")
    return os.path.relpath(path) if path.is_file() and "site-packages" not in path.parts else ""


def _named(fn: Function) -> str:
    module = sys.modules.get(getattr(fn, "__module__", None) or "")
    names = [name for name, value in vars(module).items() if value is fn] if module else []
    file = _own_file(vars(module)) if names else ""
    return file and f"{file}:{names[0]}"


def _running() -> tuple[str, bool]:
    """`file::test`, or `file::` for the top level of a file; and whether that is the main one."""
    frames = [frame for frame, _ in traceback.walk_stack(inspect.currentframe())]
    path, _, test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0].partition("::")
    for frame in frames:
        file = _own_file(frame.f_globals)
        if frame.f_code.co_name == "<module>":
            return file and f"{file}::", frame.f_globals.get("__name__") == "__main__"
        if test and file and Path(file).name == Path(path).name:
            return f"{file}::{test}", False
    return "", False


def revisit(case: Case, path: Path, replay: Replay) -> Report:
    """Call `replay` with the subject of a case that came from an example call."""
    global _visit
    if subject := _failed.get(_key(case.source, case.call)):
        return replay(subject)
    if not case.source:
        raise SetupError(
            f"{path}: its call was made in no file. "
            "In Python, use hilaws.replay(CASE, hilaws.from_example(fn, *args))"
        )
    where, is_a_site, test = case.source.partition("::")
    where, _, name = (where, "", "") if is_a_site else where.rpartition(":")
    file = origins.own_file(where, path)
    _visit = visit = _Visit(case.call, replay)
    try:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            if test or case.call.get("primitive"):
                _run_test(f"{file}::{test}".removesuffix("::"), visit)
            else:
                _run_file(file, name, visit)
    except _Reached:
        pass
    except (SetupError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise SetupError(f"{case.source}: {loading.import_problem(error)}") from error
    finally:
        _visit = None
    if isinstance(visit.outcome, BaseException):
        raise visit.outcome
    if visit.outcome is None:
        call = f"{case.call.get('name')}({case.call.get('signature')})"
        raise SetupError(
            f"{case.source} no longer gets to {call}\n{output.getvalue()[-2000:]}".strip()
        )
    return visit.outcome


def _run_file(file: Path, name: str, visit: _Visit) -> None:
    if visit.call.get("main"):
        if "check_op" not in file.read_text(errors="replace"):  # a case can name any script
            raise SetupError(f"{file} doesn't call check_op, so it wasn't run")
        sys.path.insert(0, str(file.parent))
        before, sys.argv = sys.argv, [str(file)]
        try:
            runpy.run_path(str(file), run_name="__main__")
        finally:
            sys.argv = before
        return
    module = loading.import_file(file)
    if name:
        args, keywords = (encoding.decoded(visit.call.get(key)) for key in ("args", "keywords"))
        visit.outcome = visit.replay(from_example(getattr(module, name), *args, **keywords))


def _run_test(node: str, visit: _Visit) -> None:
    import pytest  # noqa: PLC0415  (`check_op` works without it)

    wanted = visit.call.get("signature") if visit.call.get("primitive") else ""
    with noting.taking(noting.Notes(only=wanted, of_jax=True)) as notes:
        pytest.main([node, "-q", "-n", "0", "-p", "no:cacheprovider", "--hilaws-no-auto"])
    for noted in notes.calls(visit.call.get("primitive", "")):
        visit.outcome = visit.replay(subject_for(noted, None))
