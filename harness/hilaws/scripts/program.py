"""The script for a failed step: its inputs, its program, and the assertion that failed."""

import textwrap

from hilaws.comparing import WrongExample
from hilaws.running import inputs_of
from hilaws.scripts.source import Source
from hilaws.trial import Step, Trial

_OWN = {"np", "jax", "inputs", "result", "actual", "expected", "allowed", "margin", "right"}


def script_for(trial: Trial, step: Step) -> str:
    source = Source(_OWN)
    source.imports = {"import jax": "jax", "import numpy as np": "np"}
    names, example = inputs_of(step.program), step.samples.example(step.row)
    shardings = trial.shardings if step.sharded else {}
    program = source.named(step.program, "program")
    lines = ["inputs = {"]
    for name in example if step.measure else names:
        lines.append(f"    {name!r}: [")
        specs = [sharding.spec for sharding in shardings.get(name, ())]
        for i, x in enumerate(example[name]):
            placed = [source.expression(value) for value in [x, *specs[i : i + 1]]]
            lines.append(f"        jax.device_put({', '.join(placed)}),")
        lines.append("    ],")
    arguments = ", ".join(f"inputs[{name!r}]" for name in names)
    lines += ["}", f"result = {f'jax.jit({program})' if step.jit else program}({arguments})"]
    body = "\n".join(lines)
    if trial.mesh and step.sharded:
        body = f"with jax.set_mesh({source.expression(trial.mesh)}):\n" + textwrap.indent(
            body, "    "
        )
    ending = _assertion(source, step)
    settings = ["jax.config.update('jax_num_cpu_devices', 8)"] * bool(trial.mesh)
    settings += [f"jax.config.update({name!r}, True)" for name in trial.settings]
    imports, _, definitions = source.text().partition("\n\n\n")
    parts = [imports, "\n".join(settings), definitions, body + ending]
    return "\n\n\n".join(filter(None, parts)) + "\n"


def _assertion(source: Source, step: Step) -> str:
    if step.wrong is None:
        return ""
    lines = [""]
    if step.measure:
        stacked = "jax.tree.map(lambda x: np.asarray(x)[None], (result, inputs))"
        measure = source.named(step.measure, "measure")
        lines.append(f"result = jax.tree.map(lambda x: x[0], {measure}(*{stacked}))")
    if not isinstance(step.wrong, WrongExample):
        shapes = "[x.shape for x in jax.tree.leaves(result)]"
        return "\n".join([*lines, f"np.testing.assert_equal({shapes}, {step.wrong.expected!r})"])
    return "\n".join(
        [
            *lines,
            f"actual = np.asarray(jax.tree.leaves(result)[{step.wrong.leaf}])",
            f"expected = {source.expression(step.wrong.expected)}",
            f"allowed = {source.expression(step.wrong.allowed)}  # NaN where any value will do",
            "actual, margin = actual.astype(expected.dtype), np.nan_to_num(allowed)",
            "right = np.isclose(actual, expected, 0, margin, equal_nan=True) | np.isnan(allowed)",
            "assert np.all(right), f'expected\\n{expected}\\nbut got\\n{actual}'",
        ]
    )
