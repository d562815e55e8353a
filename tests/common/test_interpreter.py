import subprocess
import sys

PROGRAM = """
import enum, re
from otel_paef.common.interpreter import tune_interpreter

tune_interpreter()
tune_interpreter()
Field = enum.Enum("Field", ["name", "value", "other"])
print(Field.name.name, Field.value.value, Field.other.name, hasattr(Field, "missing"), re.I | re.RegexFlag.M)
"""


def test_enums_work_as_before_in_a_tuned_interpreter():
    printed = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    assert printed.stdout.split() == ["name", "2", "other", "False", "re.IGNORECASE|re.MULTILINE"]
