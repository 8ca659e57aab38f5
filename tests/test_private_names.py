"""A JAX that has lost a private name gets no verdict on the type from the laws that need it."""

import re
import types
from pathlib import Path

import pytest

from hilaws import _jax
from hilaws.private import Private

from . import comparisons, verdicts
from .faults import seeded

MODULES = [name for name, value in vars(_jax).items() if isinstance(value, Private)]
LOWERING = "out_aval_is_true/quantize"


def names():
    """Each private name that the harness's source mentions, after its module."""
    use = rf"\b({'|'.join(MODULES)})\.(?:(?:when_called|optional|replacing)\(\")?(\w+)"
    source = re.sub(r"jax\.[\w.]+|jaxlib\.\w+", "", Path(_jax.__file__).read_text())
    return sorted({pair for pair in re.findall(use, source) if pair[1] != "module"})


def hide(monkeypatch, module, name):
    """From hilaws alone, as if JAX had renamed it throughout."""
    private = getattr(_jax, module)
    real, view = private.module, types.ModuleType(module)

    def forwarded(wanted):
        if wanted == name:
            raise AttributeError(wanted)
        return getattr(real, wanted)

    view.__getattr__ = forwarded
    vars(view).update({k: v for k, v in vars(real).items() if k.startswith("lower_jaxpr")})
    monkeypatch.setitem(vars(private), "module", view)


def compared_without(monkeypatch, folder, module, name, laws):
    """QArray with JAX as it is, against QArray without the name."""

    def side(label):
        results = verdicts.report(seeded(None, folder / label), *laws).results
        return comparisons.run(folder, label, *results)

    old = side("1")
    hide(monkeypatch, module, name)
    return comparisons.compared(old, side("2"))


@pytest.mark.parametrize(
    ("module", "name"), [("core", "_why_alive"), ("compilation_cache", "_cache")]
)
def test_a_convenience_is_not_missed(monkeypatch, tmp_path, module, name):
    found = compared_without(monkeypatch, tmp_path, module, name, [LOWERING])
    assert (found.status, found.changes) == (0, [])


def test_a_name_that_a_law_needs_costs_that_law_alone(monkeypatch, tmp_path):
    laws = LOWERING, "shard_map.*/dequantize"
    found = compared_without(monkeypatch, tmp_path, "core", "shard_aval", laws)
    assert (found.status, found.changes) == (2, [])
    assert "UNKNOWN" in found.verdict
    assert "no jax._src.core.shard_aval, which hilaws needs" in found.verdict
    assert {r.status for r in found.sides[1].results if r.family == "lowering"} == {"passed"}
