"""Reading a traceback: where an error was raised, and in which hook of which primitive."""

import sys
import traceback
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from types import FrameType

import jax

from hilaws import _jax

# The hooks, by the feature that a subject declares unsupported if it goes without them.
_HOOKS = {
    "": "lo_ty lower_val raise_val str_short expand dce vspace_zero vspace_add",
    "autodiff": "to_tangent_aval to_ct_aval",
    "grad": "vjp_fwd vjp_bwd vjp_bwd_retval",
    "jvp": "jvp",
    "linearize": "lin linearized",
    "remat": "transpose remat",
    "vmap": "dec_rank inc_rank batch batch_dim_rule",
    "sharding": "reshard",
    "scan": "leading_axis_spec",
    "shard_map": "shard unshard nospec to_lo from_lo to_tangent_spec to_ct_spec",
}
FEATURE_OF_HOOK = {hook: feature for feature, hooks in _HOOKS.items() for hook in hooks.split()}
_SITE = Path(jax.__file__).parents[1]
_BASE_CLASSES = "jax/_src/hijax.py"
_BENEATH = {"numpy", "ml_dtypes", *sys.stdlib_module_names}
_JUDGING = {
    "comparing",
    "conditioning",
    "differences",
    "neighbours",
    "precision",
    "sampling",
    "trends",
    "values",
}


@dataclass(frozen=True)
class Place:
    raised: str
    hook: str = ""  # the innermost hook that JAX called
    caller: str = ""  # the line of JAX's that called it
    missing: bool = False  # the type leaves that hook to JAX's base class
    owner: str = ""  # the class whose hook it is
    primitive: str = ""  # the class of the innermost hi primitive at work
    origin: str = ""  # the innermost line that is neither JAX's nor the harness's
    in_harness: bool = False  # it was raised by the harness's own code
    in_judging: bool = False  # by a part of it that sees only arrays, and none of the type


class _Frame:
    def __init__(self, frame: FrameType, number: int) -> None:
        path, self.name = Path(frame.f_code.co_filename), frame.f_code.co_name
        self.file = path.relative_to(_SITE).as_posix() if path.is_relative_to(_SITE) else str(path)
        self.line = f"{self.file}:{number} in {self.name}"
        self.package, *self.module = str(frame.f_globals.get("__name__", "")).split(".")
        self.primitives = [frame.f_locals.get(name) for name in ("self", "_prim")]
        self.is_jax, self.is_harness = self.package in ("jax", "jaxlib"), self.package == "hilaws"
        # Code of the type or its declaration, as far as a name can tell.
        self.is_foreign = not (self.is_jax or self.is_harness or self.package in _BENEATH)


def is_own_primitive(value: object) -> bool:
    """Whether `value` is a hi primitive of the type's, and not of JAX's or the harness's."""
    cls = type(value)
    return issubclass(cls, _jax.HiPrim) and not cls.__module__.startswith(("jax.", "hilaws."))


def place_of(error: BaseException) -> Place:
    frames = [_Frame(*pair) for pair in traceback.walk_tb(error.__traceback__)]
    # A missing attribute is raised by whoever asked for it.
    frames = [frame for frame in frames if frame.name != "__getattr__"]
    last = frames[-1]
    author = next(frame for frame in reversed(frames) if frame.package not in _BENEATH)
    at_work = (x for frame in reversed(frames) for x in frame.primitives)
    place = Place(
        last.line,
        primitive=next((type(x).__name__ for x in at_work if is_own_primitive(x)), ""),
        origin=next((frame.line for frame in reversed(frames) if frame.is_foreign), ""),
        in_harness=last.is_harness,
        in_judging=author.is_harness and author.module[-1] in _JUDGING,
    )
    for caller, frame in reversed(list(pairwise(frames))):
        missing = frame.file == _BASE_CLASSES and last.name in (frame.name, "_must_override")
        if frame.name in FEATURE_OF_HOOK and (missing or (caller.is_jax and not frame.is_jax)):
            owner = type(frame.primitives[0]).__name__
            return replace(place, hook=frame.name, caller=caller.line, missing=missing, owner=owner)
    return place
