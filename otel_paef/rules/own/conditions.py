"""CEL conditions, which are true, false or undecided. No other module knows the CEL library."""

import json
import math
import operator
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_strings

from otel_paef.dialects.loose import shown
from otel_paef.rules.api import Undecided
from otel_paef.rules.own.declaration import RuleError

TEXT_VARIABLES = ("tool", "agent", "request")
CALL_VARIABLES = ("args", "result", *TEXT_VARIABLES)

_COMPILE_ERROR = re.compile(r"<input>:\d+:(\d+): (.*?)(?: \(in container ''\))?$", re.MULTILINE)
_MISSING_VARIABLE = re.compile(r'No value with name "(\w+)"')
_MISSING_FIELD = re.compile(r'Key not found in map : "(.*)"')
_WRONG_TYPES = re.compile(r"No matching overloads found : _?([^(]*?)_?\(([\w, ]*)\)")
_MATCHES_LITERAL = re.compile(r"""\.matches\(\s*r?('[^'\n]*[^'\\]'|"[^"\n]*[^"\\]")\s*\)""")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_FOREIGN_WORD = re.compile(r"(?<![\w.])(?:and|or|not|True|False|None)\b|(?<![=!<>])=(?!=)")
_IN_CEL = {"and": "&&", "or": "||", "not": "!", "True": "true", "False": "false", "None": "null", "=": "=="}
_EXACT_DIGITS = 15
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "%": math.fmod}


class Condition:
    """One compiled CEL condition."""

    def __init__(self, source: str, keys: tuple[str, ...], given: Iterable[str] = ()) -> None:
        """Compiles the condition.

        `keys` say where in the settings it stands, and `given` are its variables beside a call's own.
        """
        self.source = " ".join(source.split())
        variables = (*CALL_VARIABLES, *given)
        try:
            self._compiled = _environment(variables).compile(source)
        except RuntimeError as error:
            found = _COMPILE_ERROR.search(str(error))
            cause = f"{found[2]}, at column {found[1]}" if found else str(error)
            hint = _hint(source, cause, variables)
            raise RuleError(f"the condition does not compile: {cause}{hint}", *keys) from None
        if self._compiled.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise RuleError("the condition must give true or false", *keys)
        self.variables = [name for name in variables if re.search(rf"\b{name}\b", source)]
        for call in _MATCHES_LITERAL.finditer(source):  # the library would wait until it is used
            if isinstance(fault := _environment(()).compile(f"''{call[0]}").eval().value(), str):
                raise RuleError(fault.removeprefix("INVALID_ARGUMENT: "), *keys)

    def holds(self, values: Mapping[str, Any]) -> bool | Undecided:
        """Whether the condition is true, if that can be decided. A variable that is None was not recorded."""
        outcome = self._evaluate(values)
        return outcome if isinstance(outcome, bool) else Undecided(self._explain(outcome))

    def _evaluate(self, values: Mapping[str, Any]) -> bool | str:
        """The truth, or else the library's error, which may quote content."""
        data = {name: _as_cel(values[name]) for name in self.variables if values.get(name) is not None}
        try:
            outcome = self._compiled.eval(data=data)
        except RuntimeError as error:  # too many iterations, or text that is not Unicode
            return str(error)
        return outcome.value() if outcome.type() in (cel.Type.BOOL, cel.Type.ERROR) else ""

    def _explain(self, error: str) -> str:
        if (found := _MISSING_VARIABLE.search(error)) and found[1] in self.variables:
            return f"`{found[1]}` is not in the telemetry"
        if (found := _MISSING_FIELD.search(error)) and found[1] in self.source:
            return f"there is no field `{found[1]}`; if it is optional, test it with has()"
        if found := _WRONG_TYPES.match(error.removeprefix("UNKNOWN: ")):
            return f"`{found[1]}` does not take ({found[2]})"
        if "SELECT" in error:
            return f"`{self.source}` reads a field of something that is not an object"
        return f"`{self.source}` gave neither true nor false"


def _hint(source: str, cause: str, variables: tuple[str, ...]) -> str:
    """What to write instead. Most conditions that do not compile were written as if in Python."""
    if word := _FOREIGN_WORD.search(_QUOTED.sub("", source)):
        return f"; in CEL, write `{_IN_CEL[word[0]]}` for `{word[0]}`"
    return f"; the variables are {', '.join(variables)}" if "undeclared" in cause else ""


@cache
def _environment(variables: tuple[str, ...]) -> cel.Env:
    types = {name: cel.Type.STRING if name in TEXT_VARIABLES else cel.Type.DYN for name in variables}
    return cel.NewEnv(variables=types, extensions=[ext_strings.ExtStrings(), _mixed_arithmetic()])


def _mixed_arithmetic() -> cel.CelExtension:
    """Lets whole numbers mix with JSON's doubles. In plain CEL `args.n % 2` compiles, and never works."""
    whole, double = cel.Type.INT, cel.Type.DOUBLE
    functions = []
    for sign, function in _ARITHMETIC.items():
        pairs = [(double, whole), (whole, double), *([(double, double)] if sign == "%" else [])]
        overloads = [
            cel.Overload(f"{function.__name__}_{a.name()}_{b.name()}", cel.Type.DYN, [a, b], impl=function)
            for a, b in pairs
        ]
        functions.append(cel.FunctionDecl(f"_{sign}_", overloads))
    return cel.CelExtension("mixed_arithmetic", functions)


def _as_cel(value: Any) -> Any:
    """A value as CEL takes it.

    CEL reads each JSON number as a double, so that a total of 50 works as one of 49.9 does.
    A redacted field is left out, which makes it unknown.
    """
    if isinstance(value, str):
        return value
    return json.loads(
        json.dumps(value, default=str),
        object_hook=lambda fields: {k: v for k, v in fields.items() if v is None or shown(v) is not None},
        parse_int=lambda digits: float(digits) if len(digits) <= _EXACT_DIGITS else int(digits),
    )
