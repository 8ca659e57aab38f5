"""Whichever private name JAX drops, the type is never blamed."""

import pytest

from ..test_private_names import compared_without, names

LAWS = "lowering.*/dequantize", "vmap.*/dequantize", "shard_map.*/dequantize", "*/vmap-*-jitted"


@pytest.mark.parametrize(("module", "name"), names())
def test_the_verdict_is_safe_or_names_the_limit(monkeypatch, tmp_path, module, name):
    found = compared_without(monkeypatch, tmp_path, module, name, LAWS)
    assert found.changes == []
    assert found.status == 0 or f".{name}, which hilaws needs" in found.verdict
