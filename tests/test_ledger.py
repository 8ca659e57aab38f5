import json
import re

import pytest

import hilaws
from hilaws import Dense, Hi, Op
from hilaws.control import box, unbox

CHECK = "control/invariants.matches_the_model/halve"


@pytest.fixture
def run(control, tmp_path):
    """Checks a subject whose op has the fault `fault`, under a ledger of one entry."""

    def subject(fault, ledger=None):
        def halve(value):
            if fault == "raises":
                raise KeyError("not yet")
            return unbox(value) / (2 if fault is None else 3)

        ops = [Op(box, Dense("n"), model=lambda x: x), Op(halve, Hi("n"), model=lambda x: x / 2)]
        return control(ops=ops, ledger=ledger)

    first = hilaws.check(subject("wrong"), CHECK, failures=tmp_path, raises=False).failures[0]

    def run(fault="wrong", text=None, **changes):
        entry = {
            "check": "*/invariants.matches_the_model/*",
            "jax": ">=0.9",
            "error": "Mismatch",
            "message": "off by",
            "reason": "a third is close enough for now",
            "case": first.failure.case_file,
        } | changes
        lines = [
            f"{key} = {json.dumps(value)}" for key, value in entry.items() if value is not None
        ]
        content = "\n".join(["format = 1", "[[known]]", *lines])
        (tmp_path / "ledger.toml").write_bytes((text(content) if text else content).encode())
        laws = [CHECK, "ledger"]
        report = hilaws.check(
            subject(fault, tmp_path / "ledger.toml"), laws, failures=None, raises=False
        )
        return [
            (result.status, result.failure and result.failure.message) for result in report.results
        ]

    return run


def test_a_listed_failure_is_known(run):
    assert run() == [("known", None), ("passed", None)]


def test_a_ledger_as_windows_saves_it_is_the_same(run):
    assert run(text=lambda text: "\ufeff\r\n" + text.replace("\n", "\r\n\r\n")) == run()


def test_another_error_fails(run):
    (check, _), (audit, message) = run("raises")
    assert (check, audit) == ("failed", "failed")
    assert "now fails with KeyError" in message


@pytest.mark.parametrize("change", [{"jax": "<0.9"}, {"message": "other"}, {"error": "KeyError"}])
def test_an_entry_excuses_only_what_it_describes(run, change):
    assert run(**change)[0][0] == "failed"


def test_an_entry_that_passes_now_fails(run):
    (check, _), (audit, message) = run(None)
    assert (check, audit) == ("passed", "failed")
    assert "passes now" in message


def test_an_entry_that_matches_nothing_fails(run):
    assert "matches nothing" in run(None, check="*/vmap.typo/*")[1][1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"reason": None}, "entry 1: Object missing required field `reason`"),
        ({"reason": " "}, "entry 1: needs a reason"),
        ({"resaon": "x"}, "entry 1: unknown field 'resaon'"),
        ({"jax": "0.12"}, "entry 1: bad 'jax' range"),
        ({"message": "("}, "entry 1: bad 'jax' range or regular expression"),
        ({"error": 3}, "entry 1: Expected `str | array`, got `int`"),
        ({"text": lambda text: text + "\n["}, "not valid TOML"),
        ({"text": lambda text: text.replace("= 1", "= 2")}, "has format 2"),
        ({"text": lambda text: text.replace("known", "knwon")}, "a ledger has 'format' and"),
    ],
)
def test_a_malformed_ledger_names_the_file_and_the_cause(run, change, cause):
    with pytest.raises(hilaws.SetupError, match=f"ledger.toml: {re.escape(cause)}"):
        run(**change)


def test_jax_s_limits_do_not_excuse_the_same_error_from_a_type(control):
    def imitate(value):
        raise AttributeError("'BoxTy' object has no attribute 'mat'")

    ops = [Op(box, Dense("n"), model=lambda x: x), Op(imitate, Hi("n"), model=lambda x: x)]
    report = hilaws.check(control(ops=ops), "cond_chooses", failures=None, raises=False)
    found = [(result.status, result.failure and result.failure.blame) for result in report.results]
    assert found == [("known", None), ("failed", "type")]
