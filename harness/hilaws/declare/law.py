"""A law, the variants that it takes for an op, and the ids of the checks that it makes."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import msgspec

from hilaws.errors import SetupError

Mode: TypeAlias = Literal["value", "grad", "jvp"]
Sharded: TypeAlias = dict[str, list[str]]  # dimension: mesh axes
Data: TypeAlias = dict[str, object]


class Variant(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A form of a law, which a case keeps as JSON. A law with more to say has a subclass."""

    mode: Mode = "value"
    wrt: list[int] = []  # the arrays to differentiate
    batch: int = 0  # how many axes go in front of every array
    branches: int = 0  # if any, the arrays are followed by an index below this
    mesh: dict[str, int] = {}
    sharded: Sharded = {}

    def pieces(self, dim: str) -> int:
        """How many shards `dim` is cut into."""
        return math.prod(self.mesh[axis] for axis in self.sharded.get(dim, ()))


V = TypeVar("V", bound=Variant)


def to_data(variant: Variant | Mapping[str, object]) -> Data:
    return dict(msgspec.json.decode(msgspec.json.encode(variant)))


def from_data(data: Data, kind: type[V]) -> V:
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise SetupError(f"the variant {data} doesn't fit its law: {error}") from error


FAMILIES = (
    *("lowering", "invariants", "autodiff", "vmap"),
    *("control_flow", "sharding", "shard_map", "programs"),
)
# What `unsupported` may name, and what else each name takes with it.
FEATURES: dict[str, set[str]] = {
    "autodiff": {"grad", "jvp", "linearize", "second_order", "remat"},
    "grad": {"remat"},
    "jvp": {"linearize"},
    **{name: set() for name in ("linearize", "second_order", "remat", "vmap", "scan")},
    "control_flow": {"scan"},
    "sharding": {"shard_map"},
    **{name: set() for name in ("shard_map", "programs", "refs", "empty", "weak_types", "x64")},
}
EFFORTS = ("light", "standard", "thorough")
_CHOICES = {
    "family": FAMILIES,
    "values": ("ordinary", "tame", "edges", "scaled"),
    "effort": EFFORTS,
    "over": ("ops", "refusals", "goldens", "programs"),
    "needs": (*FEATURES, "conditions", "model"),
    "shapes": ("distinct", "square", "ones", "large", "thin", "empty", "long"),
}
Body = TypeVar("Body", bound=Callable[..., object])


@dataclass(frozen=True)
class Law:
    family: str
    title: str
    claim: str
    body: Callable[..., object]  # of a trial
    _: KW_ONLY
    own: bool = False  # one subject's, and not for every type
    hook: str = "expand"  # where to look first when it fails
    needs: Sequence[str] = ()
    # From a ResolvedOp to the forms that the law takes for it. With none, it doesn't apply.
    variants: Callable[..., Sequence[Variant | Data]] = lambda op: [Variant()]
    # How much of the space of variants, static parameters and shapes a plan covers.
    effort: Literal["light", "standard", "thorough"] = "standard"
    shapes: Sequence[str] = ("distinct", "square", "ones", "large", "thin")
    values: Literal["ordinary", "tame", "edges", "scaled"] = "ordinary"
    eager: bool = True  # whether one more case runs without jit
    over: Literal["ops", "refusals", "goldens", "programs"] = "ops"
    ops: Sequence[str] = ()  # by name; all of them by default
    foundation: bool = False  # others rest on it, so it is run and reported before them
    # `value`, `grad` or `jvp`, if a variant can't pass with that wrong against the model.
    judges: Callable[[Data], str] = lambda variant: ""

    def __post_init__(self) -> None:
        for option in ("needs", "shapes", "ops"):
            if isinstance(words := getattr(self, option), str):
                object.__setattr__(self, option, words.split())
        for option, choices in _CHOICES.items():
            given = getattr(self, option)
            for word in given if option in ("needs", "shapes") else [given]:
                if word not in choices:
                    said = f"{option}={word!r}, but the choices are {', '.join(choices)}"
                    raise SetupError(f"{self.title} has {said}")
        if not callable(self.variants):
            raise SetupError(f"variants= of {self.name} must be a function of the op")

    @property
    def name(self) -> str:
        return f"{self.family}.{self.title}"

    def acted_on(self, variant: Data) -> Variant:
        """What the harness takes from a variant. The rest of an own law's is its own business."""
        keys = ("batch", "mesh", "sharded") if self.own else variant
        return from_data({key: variant[key] for key in keys if key in variant}, Variant)


def collector(family: str, laws: list[Law]) -> Callable[..., Callable[[Body], Body]]:
    """A decorator factory that adds functions to `laws`. Its options are the fields of Law."""
    if family not in FAMILIES:
        raise SetupError(f"{family!r} is not one of the families {', '.join(FAMILIES)}")

    def law(**options: Any) -> Callable[[Body], Body]:
        if unknown := options.keys() - {field.name for field in fields(Law)[4:]}:
            raise SetupError(f"a law has no option {min(unknown)!r}")

        def add(body: Body) -> Body:
            if not inspect.isfunction(body):
                raise SetupError(f"a law is a function of a trial, not {body!r}")
            claim = (body.__doc__ or body.__name__).strip().splitlines()[0]
            laws.append(Law(family, body.__name__, claim, body, **options))
            return body

        return add

    return law


class CheckId(NamedTuple):
    """`subject/family.law/target`, where the target is an op or a program."""

    subject: str
    family: str
    title: str
    target: str

    @staticmethod
    def parse(text: str) -> "CheckId":
        subject, _, rest = text.partition("/")
        law, _, target = rest.partition("/")
        family, _, title = law.partition(".")
        return CheckId(subject, family, title, target)

    @property
    def law(self) -> str:
        return f"{self.family}.{self.title}"

    def __str__(self) -> str:
        return f"{self.subject}/{self.law}/{self.target}"

    def matches(self, pattern: str) -> bool:
        """Whether a family, law, `law/op` or whole id, with wildcards, names this check."""
        laws = self.law, self.title
        forms = str(self), self.family, *laws, *(f"{law}/{self.target}" for law in laws)
        return any(fnmatchcase(form, pattern) for form in forms)
