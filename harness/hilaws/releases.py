"""JAX releases."""

from functools import cache
from importlib import metadata

from packaging.version import Version

_SUPPORTED = "0.9.2 0.10.0 0.10.1 0.10.2 0.11.0 0.11.1 0.11.2 0.12.0 0.12.0.1 0.12.1 0.12.2"
SUPPORTED = tuple(map(Version, _SUPPORTED.split()))


@cache
def running() -> Version:
    """The installed release. A nightly or a local build counts as the one it leads up to."""
    return Version(Version(metadata.version("jax")).base_version)
