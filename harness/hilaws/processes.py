"""How hilaws's own processes are set up, and what passes between them."""

WORKER_FOLDER = "HILAWS_RUN"  # set in the command line's workers: the folder with their options
CPU_ONLY = {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu", "JAX_PLATFORM_NAME": "cpu"}
OPTIONS_FILE = "options.json"
HANG_FILE = "hang.txt"  # where a worker was when importing the subjects timed out
# In a comparison: the JAX that a worker imported, and the patterns that select a check on it.
SIDE_FILE = "side.json"
# An item's properties: its result, and why the run is void.
RESULT, ERROR = "hilaws_result", "hilaws_error"
SCOUT = " (first case)"  # ends the id of a task that runs ahead of its check
