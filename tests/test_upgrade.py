"""How releases are compared and reported. tests/slow does it on the real ones."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hilaws.blame.failures import Failure
from hilaws.generate.cases import Case
from hilaws.report import observations
from hilaws.upgrade import changes, rendering, sections
from hilaws.upgrade.reports import Change

from . import commands
from .comparisons import CHECK, HOSTILE, compared, hostile, result, run

LIMIT = Failure("TypeError", "no", place="jax/a.py:1", blame="jax", ledger="a limit")
OLD_API = {"Prim": " (class)", "Prim.expand": "(_)", "Prim.dce": "(_, _)", "Prim.batch_dim": "(_)"}
NEW_API = {
    "HiPrim": " (class)",
    "HiPrim.expand": "(_)",
    "HiPrim.dce": "(_, _, _)",
    "Other": " (class)",
}


def kinds(comparison):
    return [change.kind for change in comparison.changes], comparison.status


def test_a_regression_counts_even_inside_a_check_that_was_known_already(tmp_path):
    old = run(tmp_path, "1", result({"a": True, "b": False}, "known", known=(LIMIT,)))
    new = run(tmp_path, "2", result({"a": False, "b": False}, "known", known=(LIMIT,)))
    assert kinds(compared(old, new)) == (["regression"], 1)
    assert kinds(compared(new, old)) == (["fixed"], 0)
    assert kinds(compared(new, new)) == ([], 0)


WRONG = Failure("Mismatch", "3 is not 2", blame="jax", ledger="a limit")
STEADY = result({"a": True}, check="mine/vmap.steady/op")
STATES = {
    "passed": lambda key: [result({key: True})],
    "known": lambda key: [result({key: False}, "known", known=(LIMIT,))],
    "known-wrong": lambda key: [result({key: False}, "known", known=(WRONG,))],
    "raises": lambda key: [result({key: False}, "failed", failure=replace(LIMIT, ledger=""))],
    "wrong": lambda key: [result({key: False}, "failed", failure=replace(WRONG, ledger=""))],
    "undeclared": lambda key: [result({}, "undeclared", reason="no hook")],
    "inconclusive": lambda key: [result({}, "inconclusive", reason="no example")],
    "missing": lambda key: [],
}
WORSE = {
    "passed": "known known-wrong raises wrong undeclared inconclusive missing",
    "known": "known-wrong raises wrong undeclared inconclusive missing",
    "known-wrong": "raises wrong undeclared inconclusive missing",
    "raises": "known-wrong wrong undeclared inconclusive missing",
    "wrong": "undeclared inconclusive missing",
    "undeclared": "known-wrong raises wrong inconclusive missing",
    "inconclusive": "known-wrong raises wrong missing",
    "missing": "known-wrong raises wrong inconclusive",
}


@pytest.mark.parametrize("key", ["a", "another"])
@pytest.mark.parametrize("before", STATES)
def test_a_check_that_gets_worse_is_named_whichever_cases_ran(tmp_path, before, key):
    old = run(tmp_path, "1", STEADY, *STATES[before]("a"))
    for after, state in STATES.items():
        comparison = compared(old, run(tmp_path, "2", STEADY, *state(key)))
        worse = after in WORSE[before].split()
        assert comparison.status == int(worse), after
        for render in (rendering.text, rendering.markdown, rendering.html):
            assert (f"{CHECK}: was " in render(comparison)) == worse, after


def test_a_smaller_share_of_other_cases_passing_is_worse(tmp_path):
    old = run(tmp_path, "1", result({"a": True, "b": True, "c": False}, "known", known=(LIMIT,)))
    new = run(tmp_path, "2", result({"x": True, "y": False, "z": False}, "known", known=(LIMIT,)))
    assert (compared(old, new).status, compared(new, old).status) == (1, 0)


def test_a_second_case_that_turns_from_raising_to_wrong_is_worse(tmp_path):
    first, second = (Case(CHECK, {"n": n}) for n in (1, 2))
    old, new = (
        run(tmp_path, name, result({"a": False, "b": False}, "known", known=known))
        for name, known in [
            ("1", (replace(WRONG, case=first), replace(LIMIT, case=second))),
            ("2", (replace(WRONG, case=first), replace(WRONG, case=second))),
        ]
    )
    assert [change.failure.case for change in compared(old, new).changes] == [second]


def test_a_subject_that_is_gone_is_one_cause(tmp_path):
    others = [result({"a": True}, check=f"other/vmap.nests/{op}") for op in "fg"]
    comparison = compared(run(tmp_path, "1", STEADY, *others), run(tmp_path, "2", STEADY))
    assert [[c.id for c in group] for group in comparison.groups()] == [[r.id for r in others]]
    assert comparison.status == 1


def test_a_crash_of_hilaws_s_own_is_no_regression_and_no_verdict(tmp_path):
    crash = result({"a": False}, "failed", failure=Failure("KeyError", "x", blame="hilaws"))
    good, crashed = run(tmp_path, "1", result({"a": True})), run(tmp_path, "2", crash)
    assert kinds(compared(good, crashed)) == kinds(compared(crashed, good)) == ([], 2)
    assert f"hilaws itself crashed in {CHECK}" in compared(good, crashed).verdict


def test_a_release_that_was_held_back_is_not_safe(tmp_path):
    old = run(tmp_path, "1", STEADY)
    comparison = compared(old, run(tmp_path, "2", STEADY, held_back="held back from 3 by Python"))
    assert (comparison.status, "from 3 by Python" in comparison.verdict) == (2, True)


def test_a_replay_shows_only_the_changes_that_it_has(tmp_path):
    def known(a, b):
        return result({"a": a, "b": b}, "known", known=(LIMIT,))

    old = run(tmp_path, "1", STEADY, known(True, True))
    found = changes.between(old, run(tmp_path, "3", STEADY, known(False, True)))
    assert changes.shown_again(found, old, run(tmp_path, "2", known(False, True))) == found
    assert changes.shown_again(found, old, run(tmp_path, "2", known(True, True))) == []
    assert changes.shown_again(found, old, run(tmp_path, "2", known(True, False))) == []
    assert changes.shown_again(found, old, run(tmp_path, "2", state="unknown")) is None


def test_a_fix_names_the_entries_that_can_go(tmp_path):
    old = run(tmp_path, "1", result({"a": False}, "known", known=(LIMIT,)))
    (change,) = compared(old, run(tmp_path, "2", result({"a": True}))).changes
    assert change.advice == "this ledger entry can go: a limit"


def test_a_side_that_crashed_or_checked_nothing_is_never_safe(tmp_path):
    good = run(tmp_path, "1", result({"a": True}))
    crashed = run(tmp_path, "2", result({}, "failed", failure=Failure("Crash", "ended")))
    empty, unknown = run(tmp_path, "3"), run(tmp_path, "4", state="unknown", problem="no wheel")
    pairs = [(good, crashed), (crashed, crashed), (good, empty), (empty, good), (good, unknown)]
    assert [compared(*pair).status for pair in pairs] == [1, 2, 1, 2, 2]
    unjudged = run(tmp_path, "5", result({"a": True}, "inconclusive"))
    assert compared(unjudged, unjudged).status == 2


def test_changed_bits_are_counted_in_ulps(tmp_path):
    old, new = (run(tmp_path, name, result({"a": True})) for name in "12")
    tiny = np.nextafter(np.float32(0), np.float32(1))
    for side, values in [
        (old, [1, -tiny, np.nan, 0.0]),
        (new, [1 + 3 * 2**-23, tiny, -np.nan, -0.0]),
    ]:
        observations.save(side.folder, CHECK, observations.of_case("a", [], [np.float32(values)]))
    (change,) = compared(old, new).changes
    assert (change.kind, change.changed_values, change.values, change.max_ulps) == (
        "numeric",
        2,
        4,
        3,
    )


def test_numeric_changes_get_a_line_for_each_op(tmp_path):
    checks = CHECK, "mine/vmap.other/op", "mine/vmap.nests/second"
    results = [result({"a": True}, check=check, program=f"f{i}") for i, check in enumerate(checks)]
    old, new = (run(tmp_path, name, *results) for name in "12")
    for check, small in zip(checks, (0.5, 2, 0.25)):
        for side, value in (old, 0), (new, small):
            stack = np.float16([[value, 8, np.inf], [1000, 1, 1]])
            observations.save(side.folder, check, observations.of_case("a", [], [stack]))
    (section,) = sections.of(compared(old, new))
    assert section.facts["changed"].splitlines() == [
        "mine's op: float16 by up to 2.5e-01 of the largest value in f1, since 2",
        "mine's second: float16 by up to 3.1e-02 of the largest value in f2, since 2",
    ]


def test_one_fault_of_jax_s_is_one_entry_that_the_user_s_type_leads(tmp_path):
    places = {"control/programs.each/scan": "a.py", "mine/programs.each/scan": "b.py"}
    places["control/programs.each/cond"] = "c.py"
    old = run(tmp_path, "1", *(result({"a": True}, check=check) for check in places))
    failures = {
        check: Failure("KeyError", "x", place=place, blame="jax", program=f"{check[-4:]}(f)")
        for check, place in places.items()
    }
    broken = (result({"a": False}, "known", check, known=(f,)) for check, f in failures.items())
    comparison = compared(old, run(tmp_path, "2", *broken))
    assert [(x.title, len(x.changes)) for x in sections.of(comparison)] == [
        ("scan(f) on mine raises since 2 (JAX's fault)", 2),
        ("cond(f) on the control, a minimal hi type, raises since 2 (JAX's fault)", 1),
    ]
    assert "known: it fails through JAX's fault" in rendering.text(comparison)


def test_checks_that_fail_on_every_release_are_named(tmp_path):
    failing = result({"a": False}, "failed", failure=Failure("KeyError", "x"))
    comparison = compared(*(run(tmp_path, name, STEADY, failing) for name in "12"))
    for render in rendering.text, rendering.markdown:
        assert f"checks:    {CHECK}" in render(comparison)


@pytest.mark.parametrize(
    ("text", "kind"), [("in: a\n== hi\nnew", "text"), ("in: b\n== hi\nold", "regression")]
)
def test_a_golden_changes_in_text_only_if_its_behaviour_stays(tmp_path, text, kind):
    old = run(tmp_path, "1", result({"a": True}))
    new = run(tmp_path, "2", result({"a": False}, "failed", failure=Failure("TextMismatch", "")))
    for side, content in [(old, "in: a\n== hi\nold"), (new, text)]:
        observations.save(side.folder, CHECK, {observations.TEXT: content})
    assert kinds(compared(old, new))[0] == [kind]


def test_an_import_that_breaks_is_one_api_change_that_names_the_successor(tmp_path):
    old = run(tmp_path, "1", result({"a": True}), api=OLD_API)
    new = run(tmp_path, "2", state="unimportable", problem="cannot import name 'Prim'", api=NEW_API)
    (change,) = compared(old, new).changes
    assert (change.kind, change.summary[-24:]) == ("api", "Prim is gone: use HiPrim")
    assert "+ HiPrim.dce(_, _, _)" in change.diff
    assert "expand" not in change.diff


@pytest.mark.parametrize(
    ("message", "summary"),
    [
        ("Mine.dce() takes 2 positional arguments", "HiPrim.dce(_, _) is now HiPrim.dce(_, _, _)"),
        ("subclass must implement `batch`", "HiPrim.batch_dim is gone: write `batch`"),
    ],
)
def test_a_changed_hook_is_an_api_change(tmp_path, message, summary):
    failure = Failure("TypeError", message, place="jax/a.py:1")
    old = run(tmp_path, "1", result({"a": True}), api=OLD_API)
    new = run(tmp_path, "2", result({"a": False}, "failed", failure=failure), api=NEW_API)
    assert [(c.kind, c.summary) for c in compared(old, new).changes] == [("api", summary)]


@given(st.lists(st.sampled_from([True, False, None]), max_size=8))
def test_a_change_is_dated_by_the_first_release_that_shows_it(shows):
    change = Change("c", "regression", "old", "new", "new", "", "")
    asked = []

    def shown_by(release, left):
        asked.append(int(release))
        return {True: left, False: [], None: None}[shows[int(release)]]

    (dated,) = changes.first_releases([change], list(map(str, range(len(shows)))), shown_by)
    first = shows.index(True) if True in shows else len(shows)
    assert dated.first_release == (str(first) if True in shows else "new")
    assert dated.unknown_releases == tuple(str(i) for i in range(first) if shows[i] is None)
    assert max(asked, default=0) <= first


def test_error_text_stays_text(tmp_path):
    comparison = hostile(tmp_path)
    side = replace(comparison.sides[1], state="unknown", problem=HOSTILE)
    comparison = replace(comparison, sides=[comparison.sides[0], side]).concluded()
    for page in (rendering.html(comparison), MarkdownIt().render(rendering.markdown(comparison))):
        assert "&lt;script&gt;" in page
        assert "<script" not in page
        assert 'href="javascript' not in page


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (
            ["upgrade", "installed", "numpy"],
            {},
            "'numpy' is no version, file, folder or requirement",
        ),
        (["matrix", "0.12"], {}, "'0.12' is no range of releases"),
        (["upgrade", "0.9.2", "0.12.2", "--python", "3.7.99"], {}, "found no Python 3.7.99"),
        (["upgrade", "0.9.2", "0.9.99"], {"UV_OFFLINE": "1"}, "cannot install JAX 0.9.99"),
    ],
)
def test_bad_input_gets_its_cause_and_status_2(tmp_path, arguments, variables, message):
    done = commands.hilaws(tmp_path, *arguments, **variables)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
