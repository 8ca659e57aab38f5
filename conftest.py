"""Gives every test process, xdist's workers included, eight CPU devices or more.

JAX reads these variables when it is imported. XLA_FLAGS stays as the user set it.
Profiles are chosen with `--hilaws-profile`.
"""

import os
import re

_flagged = re.findall(r"host_platform_device_count=(\d+)", os.environ.get("XLA_FLAGS", ""))
_asked = os.environ.get("JAX_NUM_CPU_DEVICES") or (_flagged[-1] if _flagged else 0)
os.environ["JAX_NUM_CPU_DEVICES"] = str(max(int(_asked), 8))
os.environ["JAX_PLATFORMS"] = "cpu"


def pytest_collection():
    """Every test here runs small programs, which asynchronous dispatch only slows."""
    from hilaws.execute import devices  # noqa: PLC0415  (after the variables are set)

    devices.dedicate()
