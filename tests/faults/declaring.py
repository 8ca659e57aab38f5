"""What a fault is: the overrides that make it, and the failure that it must cause."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Target:
    """A correct type: the module that defines it, and its subject."""

    module: str
    subject: str


QARRAY = Target("hitypes.qarray", "properties.subjects:QARRAY")
RANK1 = Target("hitypes.rank1", "properties.subjects:RANK1")
TUP = Target("hitypes.tup", "properties.subjects:TUP")
BLOCKS = Target("tests.oddtypes.blocks", "tests.oddtypes:BLOCKS")
LOGSPACE = Target("tests.oddtypes.logspace", "tests.oddtypes:LOGSPACE")
PLANAR = Target("tests.oddtypes.planar", "tests.oddtypes:PLANAR")
NOISY = Target("tests.oddtypes.noisy", "tests.oddtypes:NOISY")
OPTIONAL = Target("tests.oddtypes.optional", "tests.oddtypes:OPTIONAL")
PLAIN = Target("tests.oddtypes.plain", "tests.oddtypes:PLAIN")
QARRAY_IN_PLAIN = Target("hitypes.qarray", "tests.oddtypes:PLAIN")
QUANTITY = Target("tests.oddtypes.quantity", "tests.oddtypes:QUANTITY")


@dataclass(frozen=True)
class Expected:
    error: str  # the name of the exception's class
    words: str  # a pattern for a few words of its message


def wrong(words):
    """A wrong answer, which a comparison finds."""
    return Expected("Mismatch", words)


def raises(error, words):
    return Expected(error.__name__, words)


@dataclass(frozen=True, eq=False)
class Fault:
    name: str
    law: str  # with the op, if only one shows it; or a `@given` test of QArray's invariants
    expected: Expected
    target: Target
    overrides: dict[str, Callable]
    case: Path | None  # the program to replay, for a law that has no plan of its own

    @property
    def is_for_a_test(self):
        return self.law.startswith("test_")


def declarer(target, faults):
    """A decorator that declares a fault of `target`, and adds it to the list `faults`.

    The decorated function gives the fault its name, and overrides `at`: a function of the
    target's module, or `Class.method`. `also` maps further places to their overrides, and `case`
    says that `cases/` has a saved case under the fault's name.
    """

    def fault(at, law, expected, *, also=None, case=False):
        def declare(override):
            name, overrides = override.__name__, {at: override} | (also or {})
            path = Path(__file__).parent / "cases" / f"{name}.json" if case else None
            faults.append(Fault(name, law, expected, target, overrides, path))
            return override

        return declare

    return fault


def unchanged(right, *args, **kwargs):
    """The override that is no fault."""
    return right(*args, **kwargs)
