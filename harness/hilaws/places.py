"""Reading a traceback: where an error was raised, and in which of a type's hooks."""

import traceback
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import jax

# The hooks, by the feature that a subject declares unsupported if it goes without them.
_HOOKS = {
    "": "lo_ty lower_val raise_val str_short expand vspace_zero vspace_add",
    "autodiff": "to_tangent_aval to_ct_aval",
    "grad": "vjp_fwd vjp_bwd_retval",
    "jvp": "jvp",
    "linearize": "lin linearized",
    "remat": "transpose",
    "vmap": "dec_rank inc_rank batch batch_dim_rule",
    "scan": "leading_axis_spec",
    "shard_map": "shard unshard nospec to_lo from_lo to_tangent_spec to_ct_spec",
}
FEATURE_OF_HOOK = {hook: feature for feature, hooks in _HOOKS.items() for hook in hooks.split()}
_SITE = Path(jax.__file__).parents[1]
_BASE_CLASSES = "jax/_src/hijax.py"


@dataclass(frozen=True)
class Place:
    raised: str
    hook: str = ""  # the innermost hook that JAX called
    caller: str = ""  # the line of JAX's that called it
    missing: bool = False  # the type leaves that hook to JAX's base class


def _file(frame: traceback.FrameSummary) -> str:
    path = Path(frame.filename)
    return path.relative_to(_SITE).as_posix() if path.is_relative_to(_SITE) else str(path)


def _line(frame: traceback.FrameSummary) -> str:
    return f"{_file(frame)}:{frame.lineno} in {frame.name}"


def place_of(error: BaseException) -> Place:
    # A missing attribute is raised by whoever asked for it.
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name != "__getattr__"]
    for caller, frame in reversed(list(pairwise(frames))):
        inherited = _file(frame) == _BASE_CLASSES
        missing = inherited and frames[-1].name in (frame.name, "_must_override")
        own = not _file(frame).startswith("jax/")
        if frame.name in FEATURE_OF_HOOK and _file(caller).startswith("jax/") and (own or missing):
            return Place(_line(frames[-1]), frame.name, _line(caller), missing)
    return Place(_line(frames[-1]))
