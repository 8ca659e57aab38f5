"""The environment variables of hilaws's own processes."""

WORKER_FOLDER = "HILAWS_RUN"  # set in the command line's workers: the folder with their options
CPU_ONLY = {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu", "JAX_PLATFORM_NAME": "cpu"}
