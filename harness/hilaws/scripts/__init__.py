"""Standalone scripts: a failing program and the type's own code, with JAX as the only need.

Programs are closures, so a script is written by following what they refer to. Installed
libraries are imported, other definitions are copied from their source files, and what a
law read from its `Trial` becomes a constant.
"""

from hilaws.scripts.program import script_for
from hilaws.scripts.syntax import Unwritable

__all__ = ["Unwritable", "script_for"]
