"""A scripted judge behind a real OpenAI-compatible endpoint on loopback."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Asked:
    path: str
    headers: dict
    body: dict

    @property
    def instructions(self):
        return self.body["messages"][0]["content"]

    @property
    def raw_briefing(self):
        return self.body["messages"][1]["content"]

    @property
    def briefing(self):
        return json.loads(self.raw_briefing)

    @property
    def is_whole_run(self):
        return "failure_chance" in self.instructions

    @property
    def entries(self):
        return [json.loads(line) for line in self.raw_briefing.split("\n")]

    @property
    def metrics(self):
        """By step type, read from the instructions, as a model without a schema would."""
        shape = json.loads(self.instructions.splitlines()[-1].replace(":N", ":0"))
        return {step_type: list(part["scores"]) for step_type, part in shape.items()}


@dataclass
class Raw:
    """A reply as it is sent, in place of a completion."""

    status: int = 200
    body: bytes = b"{}"
    headers: dict = field(default_factory=dict)


HANG = object()


def completion(content, prompt_tokens=1000, finish_reason="stop"):
    message = {"role": "assistant", "content": content}
    choice = {"index": 0, "finish_reason": finish_reason, "message": message}
    return {"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 50}}


def opinion(chance, *steps, category="fabrication", reasoning="Checked.", **named):
    """A reply about a whole run, which faults the steps with these numbers."""
    faults = [{"step": step, "score": 1, "category": category} for step in steps]
    return json.dumps({"reasoning": reasoning, "steps": faults, "failure_chance": chance, **named})


def faults_last_step(asked, category="fabrication"):
    return opinion(0.9, [entry["step"] for entry in asked.entries if "step" in entry][-1], category=category)


def grades(asked, faults=None, category="none", reasoning="Sound."):
    """Full marks, but for `faults`, such as {"PARAMGEN.correctness": 1}."""
    if asked.is_whole_run:
        assert not faults
        return opinion(0.02)
    faults = faults or {}
    return json.dumps(
        {
            step_type: {
                "reasoning": reasoning,
                "scores": {metric: faults.get(f"{step_type}.{metric}", 5) for metric in metrics},
                "category": category if any(name.startswith(step_type) for name in faults) else "none",
            }
            for step_type, metrics in asked.metrics.items()
        }
    )


def order_checker(asked):
    """Knows no ids. It can fault a step only if it is shown the request and both orders."""
    if asked.is_whole_run:
        return _check_orders_in_run(asked.entries)
    briefing = asked.briefing
    request = briefing.get("request", "").lower()
    wanted, others = set(), set()
    for entry in briefing["earlier"]:
        if order := re.search(r"item\W+([\w ]+).*tracking_number\W+(\w+)", entry["text"], re.DOTALL):
            (wanted if order[1].split()[-1].lower() in request else others).add(order[2])
    wrong = others - wanted if wanted else set()

    if "PARAMGEN" in asked.metrics and any(number in briefing["step"]["output"] for number in wrong):
        return grades(asked, {"PARAMGEN.correctness": 1}, "value_error", f"It should track {min(wanted)}.")
    tracked = " ".join(entry["from"] for entry in briefing["earlier"])
    if "SYNTH" in asked.metrics and any(number in tracked for number in wrong):
        return grades(asked, {"SYNTH.faithfulness": 2}, "conflation", "That is another parcel's date.")
    return grades(asked)


def _check_orders_in_run(entries):
    request = next(entry["message"] for entry in entries if entry.get("role") == "user").lower()
    results = [json.dumps(entry["result"]) for entry in entries if "result" in entry]
    orders = filter(None, (re.search(r"item\W+([\w ]+).*tracking_number\W+(\w+)", text) for text in results))
    is_wanted = {order[2]: order[1].split()[-1].lower() in request for order in orders}
    wrong = [number for number, wanted in is_wanted.items() if not wanted and any(is_wanted.values())]
    steps = [entry for entry in entries if "step" in entry]
    for entry in steps:
        if any(number in json.dumps(entry.get("call")) for number in wrong):
            faulted = entry["step"], steps[-1]["step"]
            return opinion(0.9, *faulted, category="value_error", reasoning="It should track the other.")
    return opinion(0.05)


class ScriptedJudge(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.asked = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.flags = ["--judge-url", self.url, "--judge-model", "scripted"]
        self.closing = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        asked = Asked(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.asked.append(asked)
        reply = self.server.script(asked)
        if reply is HANG:
            self.server.closing.wait(120)
            return
        if not isinstance(reply, Raw):
            reply = Raw(body=json.dumps(completion(reply)).encode())
        with suppress(ConnectionError):
            self.send_response(reply.status)
            headers = {"content-type": "application/json", "content-length": len(reply.body)}
            for name, value in (headers | reply.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


@contextmanager
def scripted_judge(script=grades):
    """`script` takes an `Asked` and gives the reply's text, a `Raw`, or `HANG`."""
    with ScriptedJudge(script) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
            thread.join()
