"""Telling whether a process has ended, by a lock that it holds for as long as it lives."""

import time

import filelock

HOLD = (
    "import fcntl, signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); "
    "lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX); "
    "open('held', 'w').close(); time.sleep(90)"
)


def wait_until_held(folder, process):
    while not (folder / "held").exists():
        assert process.poll() is None
        time.sleep(0.01)


def is_released(folder):
    try:
        with filelock.FileLock(folder / "lock", timeout=15):
            return True
    except filelock.Timeout:
        return False
