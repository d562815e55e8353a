"""Writes an output file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def write_whole(path: Path, content: str | bytes) -> None:
    """Writes `content` through `open_whole`. Text is written as UTF-8."""
    with open_whole(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def open_whole(path: Path) -> Iterator[BinaryIO]:
    """Opens a draft that takes the place of `path` when the block ends without an exception.

    Symbolic links and permissions are kept. What cannot be replaced is written directly: a pipe, a device,
    an open descriptor such as /dev/stdout, or a file in a read-only folder.
    """
    target = Path(os.path.realpath(path))
    descriptor = _descriptor_named(path)
    if descriptor is not None or not _is_replaceable(target):
        with open(path if descriptor is None else os.dup(descriptor), "wb") as file:
            yield file
        return
    # Hidden, so that one left by a killed process is not read with the rest of its folder.
    draft = target.with_name(f".paef-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(target, draft)
    finally:
        draft.unlink(missing_ok=True)


def _descriptor_named(path: Path) -> int | None:
    """The open descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    if not path.exists():
        return None
    while os.path.realpath(path.parent) != os.path.realpath("/dev/fd"):
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    return int(path.name)


def _is_replaceable(target: Path) -> bool:
    if os.path.lexists(target) and not (target.is_file() and os.access(target, os.W_OK)):
        return False
    return os.access(target.parent, os.W_OK)


def _replace(target: Path, draft: Path) -> None:
    try:
        draft.replace(target)
    except OSError as error:
        # A file that is mounted into a container, or is another user's in /tmp, can only be overwritten.
        if error.errno not in (errno.EBUSY, errno.EPERM):
            raise
        shutil.copyfile(draft, target)
