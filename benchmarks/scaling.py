"""How time and memory grow with workers, ops and examples: `python benchmarks/scaling.py`.

Every run starts with an empty cache, unless it says warm.
"""

import sys
import tempfile

from measuring import HILAWS, PYTHON, measure

from hilaws.declare.law import FAMILIES
from hilaws.generate.cases import Profile
from hilaws.run.options import Options

# Each op has a constant of its own, so no two share a program.
DECLARATION = """
from dataclasses import replace
from hilaws import Hi, Op
from hitypes.qarray import dequantize
from properties.subjects import QARRAY

def times(k):
    return Op(lambda q: k * dequantize(q), Hi("... n"), model=lambda q: k * q, name=f"times_{k}")

ops = [*QARRAY.ops, *map(times, range(2, COUNT - 1))]
SUBJECT = replace(QARRAY, ops=ops, goldens=[], golden_dir=None, ledger=QARRAY.ledger, laws=[])
"""


def run_examples(count):
    from hilaws.run.tasks import tasks  # noqa: PLC0415
    from properties.subjects import QARRAY  # noqa: PLC0415

    laws = tuple(family for family in FAMILIES if family != "programs")
    options = Options(laws=laws, profile=Profile("", 0, 1, count), failures=None)
    results = [task.run() for task in tasks({QARRAY: ""}, options)]
    print(sum(result.examples for result in results), "examples")
    sys.exit(any(result.broken for result in results))


def show(label, *command, declaration="", states=("cold",)):
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/many.py", "w") as file:
            file.write(declaration)
        for state in states:
            usage = measure(folder, *command)
            print(f"{label:24}{state} {usage}  {usage.output.splitlines()[-1]}", flush=True)


def main():
    for workers in (1, 2):
        command = *HILAWS, "check", "qarray", "-n", workers
        show(f"{workers} workers", *command, states=("cold", "warm"))
    for count in (4, 40):
        command = *HILAWS, "check", "many.py:SUBJECT", "--law", "qarray/*"
        show(f"{count} ops", *command, declaration=DECLARATION.replace("COUNT", str(count)))
    for count in (64, 640):
        show(f"{count} examples a program", PYTHON, __file__, count)


if __name__ == "__main__":
    run_examples(int(sys.argv[1])) if sys.argv[1:] else main()
