"""Replay against a real llama.cpp server. CONTRIBUTING.md says how to run it."""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from urllib.request import urlopen

import pytest

from tests.replay.shop import good, invents, write_cases
from tests.support.commands import command

pytestmark = pytest.mark.skipif("LLAMA_MODEL" not in os.environ, reason="LLAMA_MODEL names no GGUF file")


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    line = ["llama-server", "--model", os.environ["LLAMA_MODEL"], "--port", str(port), "--ctx-size", "4096"]
    with subprocess.Popen([*line, "--host", "127.0.0.1", "--jinja", "--threads", "1"]) as server:
        try:
            for _ in range(240):
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.25)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def test_every_case_is_accepted_and_answered(url, tmp_path):
    cases = write_cases(tmp_path, [invents(), good("lamp")])
    (fix := tmp_path / "fix.txt").write_text("{{recorded}} Use only the ids that list_orders gives.")
    (config := tmp_path / "paef.yaml").write_text(
        "replay: {reply_tokens: 24, request_options: {temperature: 0}}"
    )

    printed = command(
        "replay",
        cases,
        "--url",
        url,
        "--model",
        "small",
        "--instructions",
        fix,
        "--config",
        config,
        "--json",
        "--content",
    )

    result = json.loads(printed.stdout)
    for case in (*result["cases"], *result["unchanged"]["cases"]):
        assert case["step"].get("content") or case["step"]["tool_calls"], case
    assert result["tokens"] > 200
    assert "cost_usd" not in result
