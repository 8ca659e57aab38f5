"""Made-up sides and comparisons, for the tests that need no second JAX."""

from hilaws.blame.failures import Failure
from hilaws.report.results import Result
from hilaws.upgrade import changes
from hilaws.upgrade.reports import Comparison, Side

HOSTILE = "</pre><script>document.title='owned'</script> ```` [x](javascript:1) @team"
CHECK = "mine/vmap.nests/op"


def result(outcomes, status="passed", check=CHECK, **fields):
    return Result(check, status, examples=1, outcomes=outcomes, **fields)


def run(folder, name, *results, state="checked", **fields):
    (folder / name).mkdir(exist_ok=True)
    return changes.Run(Side(name, state, jax=name, results=list(results), **fields), folder / name)


def compared(old, new):
    found = changes.between(old, new)
    return Comparison(changes=found, sides=[old.side, new.side]).concluded()


def hostile(folder):
    """A regression whose every piece of text tries to be markup."""
    failure = Failure("ValueError", HOSTILE, place=HOSTILE, program=HOSTILE, setting=HOSTILE)
    steady = result({"a": True}, check="mine/vmap.steady/op")
    old = run(folder, "1", steady, result({"a": True}))
    return compared(old, run(folder, "2", steady, result({"a": False}, "failed", failure=failure)))
