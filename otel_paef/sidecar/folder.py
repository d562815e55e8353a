"""The data folder: private to its owner, and used by one sidecar at a time."""

import fcntl
import logging
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from otel_paef.common.errors import InputError
from otel_paef.common.folders import damaged_name

log = logging.getLogger(__name__)

SPOOL = "spool.db"
_KEY_BYTES = 32


class InUseError(InputError):
    """A running sidecar has the folder."""


def private(path: str, flags: int) -> int:
    """An `opener` for files that only their owner can read."""
    return os.open(path, flags, 0o600)


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    if not folder.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # It holds prompts, and by default it appears in the user's project.
        with open(folder / ".gitignore", "w", opener=private) as ignore:
            ignore.write("*\n")
    mode = folder.stat().st_mode
    if not stat.S_ISDIR(mode):
        raise InputError(f"the data folder {folder} is a file")
    if mode & stat.S_ISVTX:
        raise InputError(f"{folder} is shared by all users: name a folder inside it as --data-dir")
    if mode & 0o077:
        try:
            folder.chmod(0o700)
            log.info("%s will hold prompts, so it is now readable by its owner alone.", folder)
        except PermissionError:
            log.warning("%s belongs to another user, so only the files in it can be kept private.", folder)
    with open(folder / "lock", "a", opener=private) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUseError(f"another sidecar is using the data folder {folder}") from None
        yield


def hash_key(folder: Path) -> bytes:
    """The folder's own key, drawn at first use, and again if its file is damaged."""
    path = folder / "hash.key"
    if path.exists() and (path.stat().st_size != _KEY_BYTES or not any(path.read_bytes())):
        aside = path.replace(damaged_name(path))
        log.error("%s was damaged and is now %s. With the new key, the baselines start again.", path, aside)
    if not path.exists():
        draft = path.with_suffix(".new")
        with open(draft, "wb", opener=private) as file:
            file.write(secrets.token_bytes(_KEY_BYTES))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    return path.read_bytes()
