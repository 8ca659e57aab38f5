"""Programs: compositions of transformations equal the same program on the model."""

from hilaws.programs.building import ProgramTrial, equals_the_model
from hilaws.registry import law

register = law("programs", hook="the hooks that these transformations call", over="programs")


@register
def each_transformation(t: ProgramTrial) -> None:
    """Each transformation is right, eager and jitted, however hi values meet it."""
    equals_the_model(t)


@register
def each_pair(t: ProgramTrial) -> None:
    """Each ordered pair of transformations is right."""
    equals_the_model(t)


@register
def each_checking_mode(t: ProgramTrial) -> None:
    """Programs run under `jax_enable_checks`, `jax_check_tracer_leaks` and `jax_debug_nans`."""
    equals_the_model(t)


@register
def generated(t: ProgramTrial) -> None:
    """Random graphs of ops, under up to four transformations, are right (`hilaws fuzz`)."""
    equals_the_model(t)
