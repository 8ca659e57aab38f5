"""How soon a fault is found: `python benchmarks/first_failure.py`.

For each fault that the tests seed in QArray for a law to catch, a new process runs all of the
default profile up to its first failure, without shrinking. The cache is empty, or else holds
the programs of the right QArray, as it does for an author who has just made the edit.
"""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import HILAWS, PYTHON, ROOT, measure

sys.path.append(str(ROOT))
import hilaws
from tests.faults import qarray, seeded

FAULTS = [fault for fault in qarray.FAULTS if not fault.is_for_a_test]


def find(number):
    subject = seeded(FAULTS[number], Path(tempfile.mkdtemp(dir=".")))
    report = hilaws.check(subject, fail_fast=True, shrink=False, failures=None, raises=False)
    sys.exit(3 if report.failures else 0)


def main():
    with tempfile.TemporaryDirectory() as folder:
        baseline = measure(folder, PYTHON, ROOT / "benchmarks" / "plain_suite.py").cpu
        measure(folder, *HILAWS, "check", "qarray", "--law", "qarray/*", cache="right")
        for state in ("cold", "warm"):
            times = []
            for number in range(len(FAULTS)):
                cache = Path(folder, f"{state}-{number}")
                if state == "warm":
                    shutil.copytree(Path(folder, "right"), cache, copy_function=os.link)
                times.append(measure(folder, PYTHON, __file__, number, cache=cache, status=3).cpu)
            median = statistics.median(times)
            print(
                f"{state}: {len(times)} faults, from {min(times):.1f} to {max(times):.1f} CPU s; "
                f"median {median:.1f}, {median / baseline:.2f} of the baseline's {baseline:.1f}"
            )


if __name__ == "__main__":
    find(int(sys.argv[1])) if sys.argv[1:] else main()
