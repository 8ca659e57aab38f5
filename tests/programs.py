"""Generated programs, from the form in which hilaws prints them."""

import json
import re

import hilaws
from hilaws.programs.transformations import TRANSFORMATIONS


def case_of(subject, printed, sizes, **fields):
    """A saved case for a chain such as `jit(vmap[inside](quantize(matmul_q)))`.

    `sizes` has each op's dimensions. An op's first operand is the result of the one inside it.
    """
    words = re.findall(r"(\w+)(?:\[(\w+)\])?", printed)
    eager = words[0][0] != "jit"
    words = words if eager else words[1:]
    stack = [[name, role or "through"] for name, role in words if name in TRANSFORMATIONS]
    ops = {op.name: op for op in subject.ops}
    nodes = []
    for name, _ in reversed(words[len(stack) :]):
        wires = []
        if nodes:
            result = len(ops[nodes[-1]["op"]].operands)  # which follows its operands
            wires = [{"operand": 0, "node": len(nodes) - 1, "value": result}]
        nodes.append({"op": name, "sizes": list(sizes[name].items()), "wires": wires})
    check = f"{subject.name}/programs.generated/1"
    variant = {"stack": stack, "nodes": nodes}
    common = {"format": 1, "sizes": {}, "examples": 8}
    return common | {"check": check, "variant": variant, "eager": eager} | fields


def replayed(folder, subject, case):
    path = folder / "case.json"
    path.write_text(json.dumps(case))
    (result,) = hilaws.replay(path, subject, raises=False).results
    return result
