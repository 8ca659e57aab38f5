"""The names of JAX's that are private, or that differ between releases."""

import inspect
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, Protocol, TypeAlias

import jax
from jax._src import (
    ad_util,
    compilation_cache,
    config,
    core,
    hijax,
    mesh,
    source_info_util,
    xla_bridge,
)
from jax._src.interpreters import partial_eval
from jax._src.lax import lax
from jax.experimental import hijax as public
from jax.experimental.hijax import HiPspec, HiType, ShapedArray, Zero, register_hitype
from jax.sharding import NamedSharding, PartitionSpec
from jaxlib import utils, xla_client

from hilaws.errors import Mismatch, tried

__all__ = ["HiPspec", "HiType", "ShapedArray", "Zero", "register_hitype"]

# VJPHiPrimitive became HiPrim in 0.11.2, and MappingSpec is private before 0.11.0.
HiPrim: Any = getattr(hijax, "HiPrim", None) or vars(hijax)["VJPHiPrimitive"]
MappingSpec: Any = hijax.MappingSpec


class Type(Protocol):
    """The type of an array or of a hi value, as far as the harness uses one."""

    def lo_ty(self) -> list[ShapedArray]: ...
    def lower_val(self, value: object, /) -> list[jax.Array]: ...
    def raise_val(self, *parts: object) -> object: ...
    def str_short(self, short_dtypes: bool = False) -> str: ...
    def to_tangent_aval(self) -> "Type": ...
    def to_ct_aval(self) -> "Type": ...
    def unshard(self, mesh: object, check_vma: bool, spec: object, /) -> "Type": ...


# JAX's own typing rules, for arrays and hi types alike.
dec_rank: Callable[..., ShapedArray] = vars(core)["mapped_aval"]
inc_rank: Callable[..., ShapedArray] = vars(core)["unmapped_aval"]
shard: Callable[..., Any] = core.shard_aval
unshard: Callable[..., ShapedArray] = vars(core)["unshard_aval"]
zeros = ad_util.zeros_like_aval
Jaxpr: TypeAlias = core.Jaxpr
AbstractValue: TypeAlias = core.AbstractValue
Equation: TypeAlias = core.JaxprEqn

_SETTINGS = {
    # Blame needs the frame that raised, and JAX hides its own by default.
    "jax_traceback_filtering": "off",
    "jax_traceback_in_locations_limit": 0,
    "jax_persistent_cache_min_compile_time_secs": 0,
    "jax_persistent_cache_min_entry_size_bytes": -1,
    "jax_raise_persistent_cache_errors": False,
    "jax_compilation_cache_expect_pgle": False,
}
# With any other value of these, the laws' own code fails on a correct type. Each may have been
# set for the thread, which only a context manager overrides.
_PINNED = {
    "jax_disable_jit": False,
    "jax_no_tracing": False,
    "jax_no_execution": False,
    "jax_debug_nans": False,  # the edge laws overflow on purpose
    "jax_debug_infs": False,
    "jax_check_tracer_leaks": False,
    "jax_numpy_dtype_promotion": "standard",
    "jax_transfer_guard_host_to_device": "allow",
    "jax_transfer_guard_device_to_device": "allow",
    "jax_transfer_guard_device_to_host": "allow",
}


def x64_if(wanted: bool) -> AbstractContextManager[object]:
    return jax.enable_x64(True) if wanted else nullcontext()


def varying(aval: Any) -> frozenset[str]:
    """The manual mesh axes along which an array differs from device to device."""
    return frozenset(aval.vma if jax.__version_info__ < (0, 10) else aval.mat.varying)


def reshard(aval: ShapedArray, spec: PartitionSpec) -> ShapedArray:
    """The type of the same array, laid out on the current mesh as `spec` says."""
    return aval.update(sharding=NamedSharding(jax.sharding.get_abstract_mesh(), spec))


def weakened(x: jax.Array) -> jax.Array:
    """`x` with a weak type, as a Python number has."""
    return lax._convert_element_type(x, x.dtype, weak_type=True)


def is_hi_class(cls: type) -> bool:
    """Whether `cls` was given to `register_hitype`."""
    return cls in core.pytype_aval_mappings and cls.__module__ != "builtins"


def is_hi_value(value: object) -> bool:
    """For any object. Some that JAX has a rule for, such as `jnp.int8`, have no type."""
    return is_hi_class(type(value)) and isinstance(tried(lambda: jax.typeof(value)), HiType)


def lo_jaxpr(traced: Any) -> Any:
    """The jaxpr of `jit(f).trace(...)` once every hi primitive is expanded."""
    return traced.lojax.jaxpr


def equations(jaxpr: core.Jaxpr) -> Iterator[core.JaxprEqn]:
    """Every equation of a jaxpr, nested ones included."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def primitive_of(equation: core.JaxprEqn) -> Any:
    """The hi primitive that an equation applies, if it applies one."""
    return equation.params["_prim"] if equation.primitive is hijax.call_hi_primitive_p else None


def has_own(primitive: object, hook: str) -> bool:
    """Whether JAX has this optional hook, and a hi primitive doesn't leave it to its base class."""
    inherited = getattr(HiPrim, hook, None)
    return bool(inherited) and getattr(type(primitive), hook, inherited) is not inherited


def bindings(f: Callable[[], object], hook: str) -> list[tuple[Any, list[Any]]]:
    """Call `f`, and give each primitive with its own `hook` that it binds, and the operands.

    Jitted functions are inlined. What is bound inside any other transformation is out of reach.
    """
    call: Any = hijax.call_hi_primitive_p
    found: list[tuple[Any, list[Any]]] = []
    bind = call.bind

    def watched(*operands: object, _prim: object) -> object:
        if has_own(_prim, hook) and core.trace_ctx.trace is trace:
            found.append((_prim, list(operands)))
        return bind(*operands, _prim=_prim)

    call.bind, trace = watched, core.trace_ctx.trace
    try:
        with jax.disable_jit():
            f()
    finally:
        call.bind = bind
    return found


def constant_ref(x: jax.Array) -> Any:
    """A ref that autodiff leaves alone. Where JAX can't be told so, that goes without saying."""
    asks = "grad" in inspect.signature(jax.new_ref).parameters
    return jax.new_ref(x, grad=False) if asks else jax.new_ref(x)


def option(name: str) -> Callable[[object], AbstractContextManager[object]] | None:
    """The context manager for one of JAX's settings, if this release has it."""
    return config.config_states.get(name)


def coming_flags() -> tuple[str, ...]:
    """The flags that are off, and that JAX marks as its future defaults."""
    helps = {name: options.get("help", "") for name, (*_, options) in jax.config.meta.items()}
    marked = (name for name, text in helps.items() if config.UPGRADE_BOOL_HELP in text)
    return tuple(name for name in marked if jax.config.values[name] is False)


def expansion(equation: core.JaxprEqn) -> str:
    """What the hi primitive of an equation expands to, as text, with its constants."""
    primitive, types = primitive_of(equation), [x.aval for x in equation.invars]

    def expand(parts: list[Any]) -> object:
        operands = [ty.raise_val(*own) for ty, own in zip(types, parts)]
        return primitive.expand(*primitive.in_tree.unflatten(operands))

    lowered = lo_jaxpr(jax.jit(expand).trace([ty.lo_ty() for ty in types]))
    results = [ty.str_short() for ty in primitive.out_avals_flat]
    return without_addresses(f"{results} {lowered} {lowered.consts}")


def without_addresses(text: str) -> str:
    """JAX prints some parameters by their default `repr`, which differs from call to call."""
    return re.sub(r" at 0x[0-9a-f]+", "", text)


@contextmanager
def watching_expansions(watch: Callable[..., None]) -> Iterator[Callable[..., list[object]]]:
    """Call `watch(primitive, declared_type, value)` on each result of an `expand`."""
    call: Any = hijax.call_hi_primitive_p
    expand = call.to_lojax

    def watched(*operands: object, _prim: Any) -> list[object]:
        returned = _prim.expand(*_prim.in_tree.unflatten(operands))
        forms: list[Any] = [jax.tree.structure(tree) for tree in (returned, _prim.out_aval)]
        if forms[0] != forms[1]:  # JAX has at most a bare `assert` for this
            raise Mismatch(f"wrong pytree for the out_aval of {type(_prim).__name__}", *forms)
        results = jax.tree.leaves(returned)
        for declared, value in zip(_prim.out_avals_flat, results, strict=True):
            watch(_prim, declared, value)
        return results

    call.to_lojax = watched
    try:
        yield watched
    finally:
        call.to_lojax = expand


def on_each_expansion(watch: Callable[..., None], f: Callable[..., object], *args: object) -> None:
    """Trace and lower `f`, watching each expansion."""

    def alone(primitive: Any, parts: list[Any]) -> None:
        operands = [ty.raise_val(*lo) for ty, lo in zip(primitive.in_avals_flat, parts)]
        watched(*operands, _prim=primitive)

    # What a jitted function inside `f` has lowered before would not be expanded again.
    for name, lower in vars(partial_eval).items():
        if name.startswith("lower_jaxpr"):
            lower.cache_clear()
    with watching_expansions(watch) as watched:
        traced = jax.jit(lambda *xs: f(*xs)).trace(*args)
        lo_jaxpr(traced)
        # Lowering drops a primitive that declares no results, whatever its `expand` returns.
        for primitive in filter(None, map(primitive_of, traced.jaxpr.eqns)):
            if not primitive.out_avals_flat:
                parts = [ty.lo_ty() for ty in primitive.in_avals_flat]
                lo_jaxpr(jax.jit(partial(alone, primitive)).trace(parts))


def watch_primitives(on_construction: Callable[..., None], on_bind: Callable[..., None]) -> None:
    """From now on, tell of each hi primitive that is constructed, and each that is bound."""
    call: Any = hijax.call_hi_primitive_p
    bind = call.bind

    def construct(cls: type, /, *args: object, **kwargs: object) -> object:
        primitive: object = object.__new__(cls)
        on_construction(primitive, args, kwargs)
        return primitive

    def watched(*operands: object, _prim: object) -> object:
        on_bind(_prim, operands)
        return bind(*operands, _prim=_prim)

    source_info_util.register_exclusion(__file__)  # or JAX's errors would point here
    HiPrim.__new__, call.bind = staticmethod(construct), watched


def static_arguments(jitted: Any) -> dict[str, object]:
    """The options with which `jax.jit` was told of them."""
    options = {key: getattr(jitted._jit_info, key) for key in ("static_argnums", "static_argnames")}
    return {key: value for key, value in options.items() if value}


def bound(primitive: Any, operands: Sequence[object]) -> object:
    """The primitive's results on its flattened operands."""
    return HiPrim.__call__(primitive, *primitive.in_tree.unflatten(operands))


def bits_type(ty: ShapedArray) -> ShapedArray:
    """For a key, the type of the integers that it holds. For any other array, its own."""
    return core.physical_aval(ty)


def bits_of(x: Any) -> Any:
    """Likewise for a value, and without binding a primitive, which a trace would record."""
    return getattr(x, "_base_array", x)


def hijax_api() -> dict[str, str]:
    """hijax's public names and the hooks of its base classes, each with its signature."""

    def form(value: object) -> str:
        if not inspect.isfunction(value):
            return " (class)" if isinstance(value, type) else f" ({type(value).__name__})"
        # A hook's positional parameters have no names to speak of, so only their number counts.
        parameters = inspect.signature(value).parameters.values()
        stars: dict[Any, str] = {
            inspect.Parameter.VAR_POSITIONAL: "*args",
            inspect.Parameter.VAR_KEYWORD: "**kw",
        }
        plain = (p.name if p.kind is p.KEYWORD_ONLY else "_" for p in parameters)
        return f"({', '.join(stars.get(p.kind, name) for p, name in zip(parameters, plain))})"

    names = {name: value for name, value in vars(public).items() if not name.startswith("_")}
    for cls in (HiType, HiPspec, HiPrim):
        hooks = {k: v for k, v in vars(cls).items() if inspect.isfunction(v) and k[0] != "_"}
        names |= {f"{cls.__name__}.{name}": hook for name, hook in hooks.items()}
    return {name: form(value) for name, value in names.items()}


def new_cpu_devices(count: int) -> list[Any]:
    """Devices of a client that JAX doesn't list. A mesh may hold them all the same."""
    client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=count)
    return list(client.devices())


def has_started() -> bool:
    """Whether JAX has its backends, and so its devices."""
    return xla_bridge.backends_are_initialized()


@contextmanager
def _without_a_mesh() -> Iterator[None]:
    """`jax.set_mesh(None)`, which older releases refuse."""
    concrete = getattr(mesh, "device_context", None) or vars(config)["device_context"]
    before = concrete.swap_local(mesh.empty_concrete_mesh)
    try:
        with jax.sharding.use_abstract_mesh(mesh.empty_abstract_mesh):
            yield
    finally:
        concrete.set_local(before)


_configurations: list[object] = []


def is_configured() -> bool:
    return bool(_configurations)


@contextmanager
def configured(cache: Any) -> Iterator[None]:
    """Run on the CPU with `cache` for compiled programs, then put everything back."""
    with ExitStack() as undo:
        _configurations.append(cache)
        undo.callback(_configurations.pop)
        for name, value in _SETTINGS.items():
            undo.callback(jax.config.update, name, getattr(jax.config, name))
            jax.config.update(name, value)
        for name, value in _PINNED.items():
            state = config.config_states.get(name)
            if state is not None and state.value not in (value, None):
                undo.enter_context(state(value))
        if not jax.sharding.get_abstract_mesh().empty:
            undo.enter_context(_without_a_mesh())
        undo.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        # The leak checker's account of what keeps a tracer alive can take forever to write.
        if hasattr(core, "_why_alive"):
            undo.callback(setattr, core, "_why_alive", core._why_alive)
            setattr(core, "_why_alive", lambda *args: "")  # noqa: B010
        if cache is not None and hasattr(compilation_cache, "_cache"):
            undo.callback(setattr, compilation_cache, "_cache", compilation_cache._cache)
            compilation_cache._cache = cache
            # Older releases log kilobytes about CPU features for each program that they load.
            level = int(os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1"))
            undo.callback(utils.absl_set_min_log_level, level)
            utils.absl_set_min_log_level(3)
        if jax.default_backend() != "cpu" or jax.config.jax_default_device is not None:
            undo.enter_context(jax.default_device(jax.devices("cpu")[0]))
        yield
