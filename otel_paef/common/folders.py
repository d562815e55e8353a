"""Lists the files that a folder stands for."""

import os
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


def _raise(error: OSError) -> None:
    raise error
