"""Whether a file or folder is out of other users' reach."""

import os
import stat
from contextlib import suppress
from pathlib import Path

MAX_LINKS = 40


def is_owner(status: os.stat_result) -> bool:
    return os.name == "nt" or status.st_uid == os.geteuid()


def is_own(status: os.stat_result) -> bool:
    """Whether this user owns it, and no other can write it."""
    if os.name == "nt":  # whose access lists don't show in a mode
        return True
    return is_owner(status) and not _others_write(status)


def _others_write(status: os.stat_result) -> bool:
    if status.st_mode & stat.S_IWOTH:
        return True
    return bool(status.st_mode & stat.S_IWGRP) and not _is_private_group(status.st_gid)


def _is_private_group(gid: int) -> bool:
    """Many systems give each user a group, and a umask of 002. Containers share root's group."""
    import grp  # noqa: PLC0415  (Windows has neither)
    import pwd  # noqa: PLC0415

    try:
        user, group = pwd.getpwuid(os.geteuid()), grp.getgrgid(gid)
    except KeyError:
        return False
    named_for_user = gid == user.pw_gid != 0 and group.gr_name == user.pw_name
    return named_for_user and set(group.gr_mem) <= {user.pw_name}


def make_own_folder(path: Path) -> None:
    """Make what is missing of `path`. Raises `OSError` if another user could change or swap it."""
    path = path.absolute()
    if os.name == "nt":
        path.mkdir(parents=True, exist_ok=True)
        return
    folder, ahead, links = Path(path.anchor), list(path.parts[1:]), 0
    while ahead:
        step = Path(os.path.normpath(folder / ahead.pop(0)))
        if not os.path.lexists(step):
            with suppress(FileExistsError):  # another worker was first
                step.mkdir(0o700)
        status = step.lstat()
        if status.st_uid not in (0, os.geteuid()):
            raise PermissionError(f"another user owns {step}")
        if stat.S_ISLNK(status.st_mode) and links < MAX_LINKS:
            ahead, links = [*step.readlink().parts, *ahead], links + 1
            continue
        if not stat.S_ISDIR(status.st_mode):
            raise NotADirectoryError(f"{step} is not a folder")
        # In a sticky folder, such as /tmp, nobody can replace what another user owns.
        if _others_write(status) and not status.st_mode & stat.S_ISVTX:
            raise PermissionError(f"other users can write {step}")
        folder = step
    if not is_own(folder.stat()):
        raise PermissionError(f"another user owns or can write {folder}")
