"""Property-based laws for JAX hi types.

The public names are in `__init__.pyi`. They load on first use, because the pytest plugin imports
this package in every test run of the environment and must not import JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
