"""Runs one of our modules in a child process, with the same code that this process has imported."""

import os
import sys


def module_command(module: str, *arguments: object) -> list[str]:
    """The command line. `-P` keeps a file in the working folder from standing in for a module."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def child_environment() -> dict[str, str]:
    """This process's variables, and its import path."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
