"""The public strategies draw valid operands, reach the edges, shrink, and repeat."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import find, given, is_hypothesis_test, settings

import hilaws
from hilaws import Dense, Op, Static, strategies
from hitypes.qarray import QArray, dequantize
from properties.subjects import QARRAY
from properties.test_invariants import repeatable

from . import oddtypes

ROOT = Path(__file__).parents[1]
F32 = np.finfo(np.float32)


def examples(strategy, count=64):
    found = []

    @settings(repeatable, max_examples=count)
    @given(strategy)
    def collect(one):
        found.append(one)

    collect()
    return found


def operands_of(*operands, edges=True, **options):
    op = Op(lambda *_, **__: None, *operands, name="op", model=abs, **options)
    subject = replace(QARRAY, ops=[*QARRAY.ops, op], laws=[])
    return strategies.operands(subject, "op", edges=edges)


def arrays(dense, **options):
    return operands_of(dense, **options).map(lambda drawn: drawn.args[0])


def test_values_are_hi_values_of_a_few_shapes():
    found = examples(strategies.values(QARRAY))
    assert {type(q) for q in found} == {QArray}
    assert {q.shape for q in found} == {(1,), (4,), (2, 2), (3, 4), (2, 3, 4)}


@pytest.mark.parametrize("subject", oddtypes.ALL, ids=lambda subject: subject.name)
def test_every_op_takes_its_operands(subject):
    for op in subject.ops:
        for args, kwargs in examples(strategies.operands(subject, op.name, edges=False), 8):
            op.fn(*args, **kwargs)


def test_operands_meet_the_conditions_of_the_op_and_of_make():
    found = examples(strategies.operands(oddtypes.BLOCKS, "lookup"))
    for (table, ids), _ in found:
        rows, n = table.codes.shape
        assert n % table.block == 0 and ids.dtype == np.int32
        assert ids.min() >= 0 and ids.max() < rows
    assert {kwargs["gain"] for _, kwargs in found} == {1.0, -0.5, 0.25}
    assert {args[0].block for args, _ in found} == {2, 4}


def test_statics_keep_their_places_and_obey_where():
    first, second = Static(1, 2, name="a"), Static(1, 2)
    found = examples(operands_of(first, Dense("n"), b=second, where=lambda a, b, n: a != b < n))
    assert {(args[0], kwargs["b"]) for args, kwargs in found} == {(1, 2), (2, 1)}
    assert all(len(args[1]) > kwargs["b"] for args, kwargs in found)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, jnp.bfloat16])
@pytest.mark.parametrize(("low", "high"), [(0.1, 0.7), (1e-30, None), (None, -100.1), (2, 2)])
def test_floats_stay_within_their_bounds(dtype, low, high):
    found = np.concatenate(examples(arrays(Dense("n", dtype, low=low, high=high)), 32))
    assert found.dtype == dtype
    found = found.astype(np.float64)
    assert np.isfinite(found).all()
    assert (low is None or found.min() >= low) and (high is None or found.max() <= high)


@pytest.mark.parametrize(
    ("dense", "valid"),
    [
        (Dense("n", int, low=-2, high=3), range(-2, 3)),
        (Dense("n", np.uint8), range(9)),
        (Dense("n", np.int8, low=125), range(125, 128)),
        (Dense("n", bool), [False, True]),
    ],
)
def test_integers_fill_their_range(dense, valid):
    found = np.concatenate(examples(arrays(dense)))
    assert found.dtype == dense.dtype and set(found.tolist()) == set(valid)


def test_prepare_has_the_last_word():
    assert all((np.diff(x) >= 0).all() for x in examples(arrays(Dense("n", prepare=np.sort))))


def test_edges_are_drawn_unless_they_are_turned_off():
    rows = np.abs(examples(arrays(Dense("4")), 200))
    assert {0, F32.tiny, F32.max} <= set(rows.ravel())
    peaks = rows.max(-1)
    assert (peaks == 0).any() and ((peaks > 0) & (peaks < 1e-30)).any()
    assert not ((rows > 0) & (rows < F32.tiny)).any()
    ordinary = np.abs(examples(arrays(Dense("4"), edges=False)))
    assert ordinary.max() < 4 and ordinary[ordinary > 0].min() > 1e-3


def test_shapes_and_elements_shrink():
    def has_two_rows_and_a_large_element(q):
        return q.ndim == 2 and float(dequantize(q).max()) > 0.9

    q = find(
        strategies.values(QARRAY, edges=False),
        has_two_rows_and_a_large_element,
        settings=repeatable,
    )
    assert q.shape == (2, 2)
    assert np.count_nonzero(q.qvalue) == 1


def test_64_bit_operands_make_64_bit_values():
    make = Op(jnp.asarray, Dense("n", np.float64), model=lambda x: x)
    subject = hilaws.Subject("wide", make=jnp.asarray, view=jnp.asarray, ops=[make])
    assert {x.dtype.name for x in examples(strategies.values(subject), 4)} == {"float64"}
    assert not jax.config.jax_enable_x64


def test_a_wrong_name_or_an_impossible_op_is_explained():
    with pytest.raises(hilaws.SetupError, match="no op 'matmul', only quantize, dequantize"):
        strategies.operands(QARRAY, "matmul")
    with pytest.raises(hilaws.SetupError, match="no valid shapes for op"):
        operands_of(Dense("n"), where=lambda n: False)


# Prints a digest of the examples of each test, which it runs without their bodies.
RECORD = """
import hashlib, sys
import hypothesis, jax, numpy as np
sys.path[:0] = [sys.argv[1], "."]
crowded = sys.argv[2] == "crowded"
if crowded:
    import constants
from properties import test_invariants
tests = [x for x in vars(test_invariants).items() if hypothesis.is_hypothesis_test(x[1])]
for name, test in tests[::-1] if crowded else tests:
    seen = []
    def record(*args, **kwargs):
        seen.extend(np.asarray(x).tolist() for x in jax.tree.leaves((args, kwargs)))
    test.hypothesis.inner_test = record
    test()
    print(name, len(seen), hashlib.sha256(repr(seen).encode()).hexdigest())
"""


def test_the_invariants_get_the_same_examples_in_any_process(tmp_path, monkeypatch):
    """Workers differ in the tests that they ran before, their imports, and their hash seeds."""

    def digests(name, **variables):
        folder = tmp_path / name
        folder.mkdir()
        numbers = [*range(-300, 300), *(n / 7 for n in range(300))]
        (folder / "constants.py").write_text(f"NUMBERS = {numbers}")
        for variable, value in variables.items():
            monkeypatch.setenv(variable, value)
        command = [sys.executable, "-c", RECORD, ROOT, name]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert not (folder / ".hypothesis" / "examples").exists()
        return sorted(done.stdout.splitlines())

    alone = digests("alone", PYTHONHASHSEED="1")
    assert alone and all(int(line.split()[1]) >= repeatable.max_examples for line in alone)
    assert digests("crowded", PYTHONHASHSEED="2", PYTEST_XDIST_WORKER="gw3", CI="1") == alone


def test_the_example_in_the_docs_runs():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/strategies.md").read_text(), re.S)
    namespace = {"__name__": "example"}
    exec("\n".join(blocks), namespace)
    tests = [test for test in namespace.values() if is_hypothesis_test(test)]
    assert len(tests) == 2
    for test in tests:
        test()
