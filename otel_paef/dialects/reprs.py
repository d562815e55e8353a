"""Reads the Python reprs of dicts and lists, which many instrumentations write in place of JSON."""

import ast
import re
import warnings
from typing import Any

import orjson

MAX_REPR_CHARS = 65_536
"""Python's parser needs some hundred times the text's size in memory."""

_ESCAPE = r"""\\['"\\nrt]"""
_STRING = re.compile(
    rf"""('[^'\\]*+(?:{_ESCAPE}[^'\\]*+)*'|"[^"\\]*+(?:{_ESCAPE}[^"\\]*+)*"|['"].*)""", re.DOTALL
)
"""A string with any other escape takes the rest of the text with it, and so the closing bracket."""
_BETWEEN_STRINGS = re.compile(r"(?:[][{}:, \0]++|(?:-(?!0\b))?\d{1,18}(?:\.\d+)?(?!\d)|None|True|False)*")
_JOINT = "\0"


def read_repr(text: str) -> Any:
    """The dict or list that the text spells, in JSON's types. None for any other text."""
    if len(text) > MAX_REPR_CHARS or not text.rstrip().endswith(("}", "]")) or _JOINT in text:
        return None
    return _read_as_json(text) or _read_as_python(text)


def _read_as_json(text: str) -> Any:
    """Reads a repr that differs from JSON only in its quotes and constants. Python's parser is far slower."""
    pieces = _STRING.split(text)
    between = _JOINT.join(pieces[::2])
    if len(pieces) == 1 or not _BETWEEN_STRINGS.fullmatch(between):
        return None
    strings = _JOINT.join([string[1:-1] for string in pieces[1::2]])
    if "\\" in strings:
        strings = strings.replace("\\\\", "\\u005c").replace("\\'", "'").replace('\\"', '"')
    between = between.replace("None", "null").replace("True", "true").replace("False", "false")
    pieces[::2], pieces[1::2] = between.split(_JOINT), strings.replace('"', '\\"').split(_JOINT)
    try:
        value = orjson.loads('"'.join(pieces))
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict | list) else None


def _read_as_python(text: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text.strip())
        if isinstance(value, dict | list):
            return orjson.loads(orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        pass
    return None
