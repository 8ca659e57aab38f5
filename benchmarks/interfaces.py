"""Each way to call hilaws, cold and warm: `python benchmarks/interfaces.py [LABEL ...]`.

The small declaration is the guide's. The large one has block sizes as static parameters.
"""

import sys
import tempfile
from pathlib import Path

from measuring import HILAWS, PYTHON, ROOT, measure

sys.path.append(str(ROOT))
from tests.test_guide import FILES

SMALL, LARGE = "laws.py:DIAGONAL", "tests.oddtypes:BLOCKS"
IN_PYTHON = "import hilaws, laws; hilaws.check(laws.DIAGONAL)"
BUNDLED = ("qarray", "rank1", "tup", "control")
RIGHT = {
    "help": [*HILAWS, "--help"],
    "one law": [*HILAWS, "check", SMALL, "--law", "matches_the_model"],
    "python small": [PYTHON, "-c", IN_PYTHON],
    "pytest small": [PYTHON, "-m", "pytest", "-q", "-n", "auto", "test_diagonal.py"],
    "check small": [*HILAWS, "check", SMALL],
    "check large": [*HILAWS, "check", LARGE],
    **{f"check {name}": [*HILAWS, "check", name] for name in BUNDLED},
    **{
        f"check qarray {p}": [*HILAWS, "check", "qarray", "--profile", p] for p in ("quick", "deep")
    },
    "upgrade small": [*HILAWS, "upgrade", "0.12.1", "0.12.2", SMALL],
    "fuzz small": [*HILAWS, "fuzz", SMALL, "--seconds", "20"],
    "fuzz large": [*HILAWS, "fuzz", LARGE, "--seconds", "20"],
}
# With the guide's wrong gradient. `replay` takes the case that a first run saves.
STOPPING = [*HILAWS, "check", SMALL, "-x"]
WRONG = {"stop and shrink": STOPPING, "check wrong": STOPPING[:-1], "replay": [*HILAWS, "replay"]}


def show(label, folder):
    for name, text in FILES.items():
        wrong = text.replace("cotangent @ x.T", "1.001 * cotangent @ x.T")
        (folder / name).write_text(wrong if label in WRONG else text)
    command, status = (RIGHT | WRONG)[label], int(label in WRONG)
    if label == "replay":
        measure(folder, *STOPPING, cache="other", status=1)
        command = [*command, next(folder.glob(".hilaws/failures/*.json"))]
    cold, warm = (measure(folder, *command, status=status) for _ in range(2))
    last = (warm.output.splitlines() or [""])[-1]
    print(f"{label:20}cold {cold}; warm {warm}  {last[:100]}", flush=True)


if __name__ == "__main__":
    for label in sys.argv[1:] or RIGHT | WRONG:
        with tempfile.TemporaryDirectory() as scratch:
            show(label, Path(scratch))
