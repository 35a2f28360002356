"""Writes that leave the old file or the new one, and never half of one."""

import glob
import os
import stat
from contextlib import suppress
from pathlib import Path


def write_whole(path: Path, content: bytes, replace: bool = True) -> None:
    """Without `replace`, a file that another process has just written stays."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if not replace:
            with suppress(OSError):  # it exists, or the file system has no links
                path.hardlink_to(draft)
        if replace or not path.exists():
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def drafts_of(path: Path) -> list[Path]:
    """What a killed `write_whole` has left."""
    return list(path.parent.glob(f".{glob.escape(path.name)}.[0-9]*.draft"))


def why_unwritable(path: Path, error: OSError) -> str:
    """Who may write there, too: on a cluster's volume the owner is often another user."""
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))  # noqa: PTH110
    if not isinstance(error, PermissionError):
        return error.strerror or str(error)
    status = nearest.stat()
    return (
        f"{error.strerror}. This process is user {os.getuid()}:{os.getgid()}, but {nearest} "
        f"belongs to {status.st_uid}:{status.st_gid}, with mode {stat.filemode(status.st_mode)}"
    )
