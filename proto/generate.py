# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["grpcio-tools==1.70.0"]
# ///
"""Regenerate otel_paef/v1 from the .proto files: uv run --script proto/generate.py [--check]

Generated code refuses a protobuf runtime older than its compiler. The compiler is therefore pinned
to the oldest protobuf that pyproject.toml allows, and runs in an environment of its own.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

PROTO = Path(__file__).resolve().parent


def generate() -> dict[Path, str]:
    with TemporaryDirectory() as out:
        sources = sorted(str(path.relative_to(PROTO)) for path in PROTO.rglob("*.proto"))
        command = [
            sys.executable,
            "-m",
            "grpc_tools.protoc",
            "-I.",
            f"--python_out={out}",
            f"--pyi_out={out}",
        ]
        subprocess.run([*command, *sources], cwd=PROTO, check=True)
        return {
            PROTO.parent / path.relative_to(out): path.read_text() for path in Path(out).rglob("*_pb2.py*")
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is stale")
    check = parser.parse_args().check
    for path, text in generate().items():
        if not check:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            sys.exit(f"{path} is stale. Run: uv run --script proto/generate.py")


if __name__ == "__main__":
    main()
