"""Lists the files that a folder stands for, and names the ones that are set aside in it."""

import os
import time
from itertools import count
from pathlib import Path


def files_in(path: Path) -> list[Path]:
    """A file itself, or the visible files in a folder and its subfolders. Linked folders are not entered."""
    if not path.is_dir():
        return [path]
    files = []
    for folder, subfolders, names in os.walk(path, onerror=_raise):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        files += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(file for file in files if file.is_file())


def damaged_name(path: Path) -> Path:
    """An unused name beside it, for what is left of a damaged file."""
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    names = (path.with_stem(f"{path.stem}.damaged-{stamp}-{number}") for number in count(1))
    return next(name for name in names if not name.exists())


def _raise(error: OSError) -> None:
    raise error
