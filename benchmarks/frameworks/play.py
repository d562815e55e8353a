"""Runs inside a framework's environment: plays scenarios and notes when the model was asked."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import importlib
import inspect
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from benchmarks.frameworks import tools
from benchmarks.frameworks.export import append_request, export_to
from benchmarks.frameworks.model import ScriptedModel
from benchmarks.frameworks.scenarios import SCENARIOS
from benchmarks.frameworks.stacks import STACKS


def _stay_on_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"a recording stays on loopback; refused {arguments[0]!r}")


def main(stack_name: str, *names: str) -> None:
    sys.addaudithook(_stay_on_loopback)
    stack = STACKS[stack_name]
    recording = Path(os.environ["RECORDING"])
    model = ScriptedModel(stack.speech, functools.partial(append_request, recording))
    os.environ.update({name: model.url.removesuffix("/v1") + path for name, path in stack.endpoints.items()})
    providers = export_to(recording, "wind-desk")
    agent = importlib.import_module(f"benchmarks.frameworks.agents.{stack.agent}")
    agent.instrument(SCENARIOS[names[0]].content)
    for name in names:
        scenario = stack.adapt(SCENARIOS[name])
        tools.load(scenario)
        model.load(scenario.turns)
        try:
            # A run that crashes can leave its span current, and the next run would join its trace.
            running = contextvars.Context().run(agent.run, scenario, model.url)
            if inspect.iscoroutine(running):
                asyncio.run(running)
        except Exception:  # Some scenarios end a run this way.
            print(f"{name} raised:", traceback.format_exc(-2), file=sys.stderr)
        for provider in providers:
            provider.force_flush()
        with Path(os.environ["REQUEST_TIMES"]).open("a") as file:
            print(json.dumps([name, model.request_times]), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
