from dataclasses import replace

import pytest

from hilaws import Dense, Hi, Op, SetupError
from hilaws.generate.cases import Case
from hilaws.programs.specs import Spec
from hilaws.run import engine
from hilaws.run.catalogue import find
from hilaws.run.fuzzing import DeadEnd
from hilaws.run.options import Options
from hitypes.qarray import matmul_q
from properties.subjects import QARRAY, TUP

from .faults import FAULTS, seeded
from .oddtypes import QUANTITY
from .programs import case_of, replayed
from .verdicts import report

SIZES = {
    "matmul_q": {"m": 3, "k": 3, "n": 3},
    "quantize": {"...0": 3, "n": 3},
    "dequantize": {"...0": 3, "n": 3},
    "view": {"m": 1, "r": 1, "n": 1},
}


@pytest.fixture
def run(tmp_path):
    def run(subject, printed, **fields):
        result = replayed(tmp_path, subject, case_of(subject, printed, SIZES, **fields))
        assert result.program == printed
        return result

    return run


def test_a_finding_shrinks_to_its_fewest_transformations_and_is_blamed_on_jax():
    data = case_of(QARRAY, "jit(remat(vmap(jit(scan(quantize(matmul_q))))))", SIZES)
    case = Case(**{name: value for name, value in data.items() if name != "format"})
    options = Options(ledgers=False, failures=None)
    failure = engine.run(find(QARRAY, case.check), options, cases=[case]).failure
    assert (failure.program, failure.blame) == ("vmap(scan(dequantize))", "jax")
    assert failure.setting == "float32[1, 1]"


def test_a_program_that_plain_arrays_cannot_run_is_no_finding(run):
    result = run(QARRAY, "jit(grad(while_loop(matmul_q)))")
    assert (result.status, result.reason[-19:]) == ("undeclared", "plain arrays either")


@pytest.mark.parametrize("around", ["jit(linearize(fori_loop({})))", "jit(jvp({}))"])
def test_a_derivative_of_a_custom_rule_s_closure_is_no_finding(run, around):
    result = run(TUP, around.format("custom_jvp[closure](view)"))
    assert (result.status, "closes over" in result.reason) == ("undeclared", True)


@pytest.mark.parametrize(
    "printed", ["jit(jit(custom_jvp[closure](matmul_q)))", "jit(jvp(custom_jvp(matmul_q)))"]
)
def test_a_wrong_answer_in_any_other_custom_rule_is_a_finding(run, printed):
    doubled = Op(matmul_q, Dense("m k"), Hi("k n"), model=lambda x, w: 2 * x @ w)
    assert run(QARRAY, printed).status == "passed"
    failure = run(replace(QARRAY, ops=[*QARRAY.ops[:2], doubled]), printed).failure
    assert (failure.error, failure.blame) == ("Mismatch", "type")


@pytest.mark.parametrize("around", ["vmap({})", "grad(scan({}))", "jvp(vmap(grad({})))"])
@pytest.mark.parametrize("outermost", ["jit({})", "{}"])
def test_inputs_on_rounding_ties_raise_no_alarm(run, around, outermost):
    # Each row of the product is [127, 63.5, 0.5] * 0.8, give or take float32's rounding.
    values = {"arrays": [[0.2, 0.2, 0.4] * 3, [127, 63, 0, 127, 65, 0, 127, 63, 1]]}
    printed = outermost.format(around.format("quantize(matmul_q)"))
    assert run(QARRAY, printed, values=values).status == "passed"


def test_a_small_error_away_from_any_tie_is_a_finding(run, tmp_path):
    fault = next(fault for fault in FAULTS if fault.name == "expand_differs_on_tracers")
    assert run(seeded(fault, tmp_path), "dequantize").status == "failed"


def test_wires_must_join_values_of_one_type(run):
    with pytest.raises(SetupError, match="doesn't fit"):
        run(QARRAY, "dequantize(matmul_q)")  # the product is no QArray


def test_the_search_keeps_out_of_a_dead_end_however_it_is_wrapped():
    def spec(printed):
        return Spec.of(Case("", {}, variant=case_of(QARRAY, printed, SIZES)["variant"]))

    dead_end = DeadEnd(spec("vmap(scan(matmul_q))").stack, None, "")
    assert dead_end.blocks(spec("grad(vmap(jit(scan(dequantize))))"), False)
    assert not dead_end.blocks(spec("scan(vmap(matmul_q))"), False)


def test_an_op_with_its_own_collectives_is_not_given_an_example_on_each_device():
    found = report(QUANTITY, "each_transformation/shard_map_varying-inside-jitted")
    assert (found.counts, found.results[0].signatures) == ({"passed": 1}, 3)  # of four ops
