"""Joins the page's ES modules into one script, since a single file cannot import another.

Each module keeps a scope of its own. They use only `import { name } from "./file.js"` and `export` before a
`const`, function or class, with no cycles: other forms are syntax errors here, and Biome refuses cycles.
"""

import re
from collections.abc import Callable

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w.-]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:const|class|(?:async )?function) (\w+))", re.MULTILINE)


def joined(entry: str, read: Callable[[str], str]) -> str:
    """The module `entry`, after all that it imports. `read` gives a module's text."""
    scopes: dict[str, str] = {}

    def add(name: str) -> None:
        text = read(name)
        for _, imported in _IMPORT.findall(text):
            if imported not in scopes:
                add(imported)
        body = _EXPORT.sub("", _IMPORT.sub(r'const \1 = modules["\2"];', text))
        exports = ", ".join(_EXPORT.findall(text))
        scopes[name] = f'modules["{name}"] = (() => {{\n{body}return {{ {exports} }};\n}})();\n'

    add(entry)
    return "const modules = {};\n" + "".join(scopes.values())
