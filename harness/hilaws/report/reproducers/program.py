"""The script for a failure: its settings, its inputs, its program, and what must hold."""

import ast
import os
import re
import textwrap

import jax

from hilaws.blame.failures import Failure, Kind
from hilaws.execute.devices import DEVICES
from hilaws.execute.running import inputs_of
from hilaws.laws.base_trial import BaseTrial, Reproduction
from hilaws.oracles.comparing import WrongExample, WrongShapes
from hilaws.report.reproducers import modules, syntax
from hilaws.report.reproducers.source import Source
from hilaws.report.reproducers.verifying import Script

_OWN = {"os", "sys", "np", "jax", "inputs", "result", "actual", "expected", "allowed", "right"}
_FALSE_CLAIM = "the claim returned False"
# What a conftest.py often changes, with JAX's defaults.
_USUAL = {
    "jax_enable_x64": False,
    "jax_debug_nans": False,
    "jax_default_matmul_precision": None,
    "jax_numpy_dtype_promotion": "standard",
    "jax_numpy_rank_promotion": "allow",
}


def script_for(trial: BaseTrial, last: Reproduction, failure: Failure, importing: bool) -> Script:
    source = Source(_OWN, trial.graph.subject if importing else None)
    lines = [_call(source, trial, last)]
    error, message, wrong = "AssertionError", "", None
    if last.wrong and last.measure:
        lines.append("result = jax.tree.map(lambda x: np.asarray(x)[None], (result, inputs))")
        measure = source.named(last.measure, "measure")
        lines.append(f"result = jax.tree.map(lambda x: x[0], {measure}(*result))")
    if isinstance(last.wrong, WrongExample):
        message, wrong = "expected\n", last.wrong
        lines += _comparison(source, trial, last, wrong)
    elif isinstance(last.wrong, WrongShapes):
        start = f"expected the shapes {last.wrong.expected} but got "
        message = f"{start}{last.wrong.actual}"
        lines.append("actual = [np.shape(x) for x in jax.tree.leaves(result)]")
        lines.append(_require(f"actual == {last.wrong.expected}", f"{start!r} + str(actual)"))
    elif failure.kind is Kind.WRONG_ANSWER and failure.message.startswith(_FALSE_CLAIM):
        message = _FALSE_CLAIM
        lines.append(
            "leaves = jax.tree.leaves(list(result) if hasattr(result, '__next__') else result)"
        )
        lines.append(_require("all(np.all(leaf) for leaf in leaves)", repr(message)))
    else:
        error, message = failure.error, failure.message
    definitions = syntax.in_order(list(map(ast.unparse, source.definitions)))
    text = "\n\n\n".join([_header(source, trial), *definitions, "\n".join(lines)])
    return Script(text + "\n", error, message, wrong)


def _header(source: Source, trial: BaseTrial) -> str:
    lines = ["import os", "import sys", ""]
    lines += [f"os.environ[{name!r}] = {value!r}" for name, value in _variables(trial).items()]
    if source.roots:
        lines.append(f"sys.path[:0] = {modules.search_path(source.roots)!r}")
    imports = sorted(source.imports.keys() - set(lines), key=lambda x: (x.startswith("from"), x))
    return "\n".join([*lines, "", *imports])


def _variables(trial: BaseTrial) -> dict[str, str]:
    """JAX's settings. Paths and addresses stay out, as a script may go in a bug report."""
    config = jax.config.values
    found = {
        name: value
        for name, value in sorted(os.environ.items())
        if (name.startswith("JAX_") and name.lower() in config and re.fullmatch(r"[\w.-]+", value))
    }
    flags = [flag for flag in os.environ.get("XLA_FLAGS", "").split() if "/" not in flag]
    if flags:
        found["XLA_FLAGS"] = " ".join(flags)
    for name, default in _USUAL.items():
        if (value := config[name]) != default:
            found[name.upper()] = str(getattr(value, "value", value))  # some are enums
    found |= {name.upper(): "True" for name in trial.flags}
    return found | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(DEVICES)}


def _call(source: Source, trial: BaseTrial, last: Reproduction) -> str:
    names, example = inputs_of(last.program), last.samples.example(last.row)
    shardings = last.shardings
    program = source.named(last.program, "program")
    lines = ["inputs = {"]
    for name in example if last.measure else names:
        lines.append(f"    {name!r}: [")
        specs = [sharding.spec for sharding in shardings.get(name, ())]
        for i, x in enumerate(example[name]):
            placed = [source.expression(value) for value in [x, *specs[i : i + 1]]]
            lines.append(f"        jax.device_put({', '.join(placed)}),")
        lines.append("    ],")
    arguments = ", ".join(f"inputs[{name!r}]" for name in names)
    lines += ["}", f"result = {f'jax.jit({program})' if last.jit else program}({arguments})"]
    body = "\n".join(lines)
    if trial.mesh and last.shardings:
        mesh = source.expression(trial.mesh)
        return f"with jax.set_mesh({mesh}):\n{textwrap.indent(body, '    ')}"
    return body


def _comparison(
    source: Source, trial: BaseTrial, last: Reproduction, wrong: WrongExample
) -> list[str]:
    leaf = f"jax.tree.leaves(result)[{wrong.leaf}]"
    lines = [
        f"actual = np.asarray({leaf}).astype({wrong.actual.dtype.name!r})",
        f"expected = {source.expression(wrong.expected)}",
    ]
    compare = trial.tolerance.compare
    if compare and "tangents" not in last.samples.inputs:
        lines.append(f"right = {source.named(compare, 'compare')}(actual, expected)")
    else:
        lines += [
            f"allowed = {source.expression(wrong.allowed)}",
            "right = np.isclose(actual, expected, 0, np.nan_to_num(allowed), equal_nan=True)",
            "right |= np.isnan(allowed)  # where any value will do",
        ]
    return [*lines, _require("np.all(right)", r"f'expected\n{expected}\nbut got\n{actual}'")]


def _require(condition: str, message: str) -> str:
    """Not an `assert`, which `python -O` would skip."""
    return f"if not {condition}:\n    raise AssertionError({message})"
