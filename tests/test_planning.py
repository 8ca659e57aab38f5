"""Plans cover what they promise, and depend on the seed alone."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hilaws import Dense, Hi, Op, SetupError, Static
from hilaws.control import box, unbox
from hilaws.generate.cases import PROFILES
from hilaws.run.catalogue import checks
from properties.subjects import QARRAY

ROOT = Path(__file__).parents[1]
DIGEST = """
import hashlib, {extra}
from hilaws.generate.cases import PROFILES
from hilaws.run import catalogue
from properties.subjects import QARRAY
plans = [c.cases(PROFILES["ci"], 0) for c in catalogue.checks(QARRAY)]
print(hashlib.sha256(repr(plans).encode()).hexdigest())
"""


def planned(subject, ending, seed=0):
    check = next(check for check in checks(subject) if check.id.endswith(ending))
    return check.cases(PROFILES["ci"], seed)


@pytest.mark.parametrize("seed", range(5))
def test_every_mix_of_axes_runs_on_distinct_and_on_equal_sizes(seed):
    cases = planned(QARRAY, "equals_the_loop/matmul_q", seed)
    mixes = {(x, w) for x in (0, 1, 2, None) for w in (0, None)} - {(None, None)}
    for count in (1, 4):
        sizes = [(c, set(c.sizes.values())) for c in cases]
        full = [c for c, own in sizes if len(own) == count and 1 not in own and max(own) < 256]
        assert {tuple(case.variant["axes"]) for case in full} == mixes
    assert sum(case.eager for case in cases) == 1


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("law", "least"),
    [
        ("on_long_axes", {"m": 256, "k": 1024, "n": 256}),
        ("grad_matches_finite_differences", {"m": 256, "k": 1024, "n": 256}),
        ("equals_the_loop", {"#0": 256}),
    ],
)
def test_each_axis_gets_a_long_odd_size_beside_small_ones(seed, law, least):
    each = [case.sizes for case in planned(QARRAY, f"{law}/matmul_q", seed)]
    for dim, limit in least.items():
        (sizes,) = [x for x in each if x[dim] > limit]
        assert (sizes[dim] % 2, sorted(sizes.values())[-2] <= 5) == (1, True)


def test_a_long_axis_keeps_to_where(control):
    ops = [Op(box, Dense("n"), model=lambda x: x, where=lambda n: n % 16 == 0)]
    longest = max(case.sizes["n"] for case in planned(control(ops=ops), "on_long_axes/box"))
    assert (longest > 256, longest % 32) == (True, 16)


def test_each_axis_that_may_be_broadcast_is(control):
    add = Op(lambda v, x: unbox(v) + x, Hi("#m n"), Dense("#m #n"), model=np.add, name="add")
    subject = control(ops=[Op(box, Dense("... n"), model=lambda x: x), add])
    check = next(x for x in checks(subject) if x.id.endswith("matches_the_model/add"))
    calls = [check.trial(case).call for case in planned(subject, "matches_the_model/add")]
    ones = {tuple(n == 1 for shape in call.shapes for n in shape) for call in calls}
    assert ones >= {
        (True, False, False, False),
        (False, False, True, False),
        (False,) * 3 + (True,),
    }


def test_sizes_satisfy_the_maker_s_conditions(control):
    def make(x, block):
        return box(x)

    ops = [
        Op(
            make,
            Dense("2*n"),
            block=Static(3, 16),
            model=lambda x: x,
            where=lambda n, block: n % block == 0,
        ),
        Op(unbox, Hi("k"), model=lambda x: x),
    ]
    cases = planned(control(make=make, ops=ops), "matches_the_model/unbox")
    assert {case.choices for case in cases} == {(0,), (1,)}
    assert all(case.sizes["k"] % (6, 32)[case.choices[0]] == 0 for case in cases)


def test_an_op_without_valid_shapes_is_an_error(control):
    ops = [Op(box, Dense("n"), model=lambda x: x, where=lambda n: n < 0)]
    with pytest.raises(SetupError, match="found no valid shapes"):
        planned(control(ops=ops), "matches_the_model/box")


def test_seeds_give_other_sizes():
    assert len({repr(planned(QARRAY, "model/matmul_q", seed)[0].sizes) for seed in range(9)}) > 3


def test_plans_depend_on_neither_the_directory_nor_what_is_imported(tmp_path):
    (tmp_path / "constants.py").write_text("SIZES = [3, 5, 101, 2.5, 1e-30]")

    def digest(folder, extra, hash_seed):
        env = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
            "PYTHONHASHSEED": hash_seed,
        }
        command = [sys.executable, "-c", DIGEST.format(extra=extra)]
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True).stdout

    assert digest(ROOT, "os", "1") == digest(tmp_path, "constants", "2")
