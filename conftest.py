"""Gives every test process, xdist's workers included, eight CPU devices.

JAX reads these variables when it is imported. XLA_FLAGS stays as the user set it.
Profiles are chosen with `--hilaws-profile`.
"""

import os

os.environ["JAX_NUM_CPU_DEVICES"] = "8"
os.environ["JAX_PLATFORMS"] = "cpu"
