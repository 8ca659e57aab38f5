from dataclasses import replace

import pytest

from hilaws import Dense, Hi, Op, engine
from hilaws.catalogue import find
from hilaws.options import Options
from hilaws.programs.fuzzing import DeadEnd
from hilaws.programs.specs import Node, Spec, Wire
from hitypes.qarray import matmul_q
from properties.subjects import QARRAY, TUP

from .faults import FAULTS, seeded

OPTIONS = Options(failures=None)
MATMUL = Node("matmul_q", (("m", 3), ("k", 3), ("n", 3)))
VIEW = Node("view", (("m", 1), ("r", 1), ("n", 1)))
REQUANTIZE = Node("quantize", (("...0", 3), ("n", 3)), wires=(Wire(0, 0, 2),))


def run(subject, stack, nodes, options=OPTIONS, closures=(), **changes):
    check = find(subject, f"{subject.name}/programs.generated/1")
    spec = Spec(
        tuple((name, "closure" if name in closures else "through") for name in stack), nodes
    )
    case = replace(check.case(spec, False, 0), **changes)
    assert check.fits(case)
    return engine.run(check, options, [case])


def test_a_finding_shrinks_to_its_fewest_transformations_and_is_blamed_on_jax():
    options = replace(OPTIONS, ledgers=False)
    result = run(QARRAY, ["remat", "vmap", "jit", "scan"], (MATMUL, REQUANTIZE), options)
    failure = result.failure
    assert (failure.program, failure.blame) == ("vmap(scan(dequantize))", "jax")
    assert failure.setting == "float32[1, 1]"


def test_a_program_that_plain_arrays_cannot_run_is_no_finding():
    result = run(QARRAY, ["grad", "while_loop"], (MATMUL,))
    assert (result.status, result.reason[-19:]) == ("undeclared", "plain arrays either")


@pytest.mark.parametrize("outer", [["linearize", "fori_loop"], ["jvp"]])
def test_a_derivative_of_a_custom_rule_s_closure_is_no_finding(outer):
    result = run(TUP, [*outer, "custom_jvp"], (VIEW,), closures=["custom_jvp"])
    assert (result.status, "closes over" in result.reason) == ("undeclared", True)


@pytest.mark.parametrize(("outer", "closures"), [("jit", ["custom_jvp"]), ("jvp", [])])
def test_a_wrong_answer_in_any_other_custom_rule_is_a_finding(outer, closures):
    doubled = Op(matmul_q, Dense("m k"), Hi("k n"), model=lambda x, w: 2 * x @ w)
    wrong = replace(QARRAY, ops=[*QARRAY.ops[:2], doubled])
    program = [outer, "custom_jvp"], (MATMUL,), replace(OPTIONS, shrink=False), closures
    assert run(QARRAY, *program).status == "passed"
    assert run(wrong, *program).failure.error == "Mismatch"


@pytest.mark.parametrize("stack", [["vmap"], ["grad", "scan"], ["jvp", "vmap", "grad"]])
@pytest.mark.parametrize("eager", [False, True])
def test_inputs_on_rounding_ties_raise_no_alarm(stack, eager):
    # Each row of the product is [127, 63.5, 0.5] * 0.8, give or take float32's rounding.
    values = {"arrays": [[0.2, 0.2, 0.4] * 3, [127, 63, 0, 127, 65, 0, 127, 63, 1]]}
    result = run(QARRAY, stack, (MATMUL, REQUANTIZE), values=values, eager=eager)
    assert result.status == "passed"


def test_a_small_error_away_from_any_tie_is_a_finding(tmp_path):
    fault = next(fault for fault in FAULTS if fault.name == "expand_differs_on_tracers")
    node = Node("dequantize", (("n", 3),))
    assert run(seeded(fault, tmp_path), [], (node,), eager=True).status == "failed"


def test_wires_must_join_values_of_one_type():
    check = find(QARRAY, "qarray/programs.generated/1")
    wrong = replace(REQUANTIZE, wires=(Wire(0, 0, 1),))  # the QArray, not the product
    assert not check.fits(check.case(Spec((), (MATMUL, wrong)), False, 0))


def test_the_search_keeps_out_of_a_dead_end_however_it_is_wrapped():
    dead_end = DeadEnd((("vmap", "through"), ("scan", "through")), None, "")

    def blocked(*names):
        return dead_end.blocks(Spec(tuple((name, "through") for name in names), ()), False)

    assert blocked("grad", "vmap", "jit", "scan")
    assert not blocked("scan", "vmap")
