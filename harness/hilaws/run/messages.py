"""What passes between the main process and pytest's workers."""

OPTIONS_FILE = "options.json"
HANG_FILE = "hang.txt"  # where a worker was when importing the subjects timed out
MATCHED_FILE = "matched.json"  # in a comparison: the patterns that select a check on this release
# An item's properties: its check's id, its result, and why the run is void.
CHECK, RESULT, ERROR = "hilaws_check", "hilaws_result", "hilaws_error"
SCOUT = " (first case)"  # ends the id of a task that runs ahead of its check
