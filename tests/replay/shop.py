"""A shop's agent whose runs fail in known ways, and a model that answers replayed steps by script."""

import json
from contextlib import contextmanager

from otel_paef.otlp.json_codec import groups_to_json
from otel_paef.otlp.wire import Signal
from otel_paef.testing import Agent
from otel_paef.testing.spans import TRACE_ID
from tests.support.commands import command, printed
from tests.support.judge import Raw, completion, scripted_judge

ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = {"verify_identity": {"type": "object"}, "list_orders": {"type": "object"}, "issue_refund": ORDER}
INSTRUCTIONS = "You refund orders."


def shop(item="kettle", tools=TOOLS):
    """A run that has looked the orders up."""
    agent = Agent(f"Please refund my {item}.", tools, name="support", service="shop")
    agent.history.insert(0, {"role": "system", "parts": [{"type": "text", "content": INSTRUCTIONS}]})
    agent.call("list_orders", {}, {"orders": [{"order_id": "AB-1002", "item": item}]})
    return agent


def good(item="kettle", **options):
    agent = shop(item, **options)
    agent.call("issue_refund", {"order_id": "AB-1002"}, {"status": "refunded"})
    agent.say("I have refunded it.")
    return agent


def invents(item="kettle", **options):
    agent = shop(item, **options)
    agent.call("issue_refund", {"order_id": "AB-7734"}, error="No such order")
    agent.say("I have refunded it.")
    return agent


def write_runs(path, agents):
    lines = []
    for number, agent in enumerate(agents, 1):
        records = [span.record() for span in agent.spans]
        line = groups_to_json(Signal.TRACES, [(record.origin, [record.data]) for record in records])
        lines.append(line.replace(TRACE_ID.hex().encode(), f"{number:032x}".encode()))
    path.write_bytes(b"\n".join(lines))
    return path


def write_cases(folder, agents, *flags, options=()):
    """The cases of the runs' largest group. `flags` go to `analyze` too."""
    runs, cases = write_runs(folder / "runs.jsonl", agents), folder / "cases.json"
    group = printed("analyze", runs, *flags)["failures"][0]["group"]
    command("cases", group, runs, "--output", cases, *flags, *options, exit_code=0)
    return cases


def calls(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"content": None, "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


def says(text):
    return {"content": text}


def answer(message, finish_reason="stop"):
    body = completion(None, finish_reason=finish_reason)
    body["choices"][0]["message"] |= message
    return body


@contextmanager
def scripted_model(script):
    """`script` takes a request's body, and gives the message to answer with, or a `Raw`."""

    def reply(asked):
        message = script(asked.body)
        return message if isinstance(message, Raw) else Raw(body=json.dumps(answer(message)).encode())

    with scripted_judge(reply) as server:
        server.flags = ["--url", server.url, "--model", "gpt-4o"]
        yield server


def replayed(cases, script, *flags):
    """What `replay --json` prints, with its exit code."""
    with scripted_model(script) as model:
        result = command("replay", cases, *model.flags, "--json", *flags)
    assert result.stdout, result.output
    return json.loads(result.stdout) | {"exit_code": result.exit_code}


def counts(result):
    return tuple(result[name] for name in ("fixed", "still_failing", "newly_failing", "undecided"))
