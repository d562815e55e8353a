"""Follows docs/tutorial.md as a reader would, and checks the output that it shows.

A `console` block is run, a `text` block is what the running program in its title prints, and any other is
appended to the file in its title. Only addresses and trace ids are exchanged, and the sidecar waits less.
"""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.integration.programs import ROOT, clean_environment, free_address
from tests.support.judge import opinion, scripted_judge
from tests.support.sidecar import ANY_PORT, COMMAND, Client
from tests.support.sink import eventually

BLOCK = re.compile(
    r'^```(console|yaml|markdown|text)(?: title="(.*?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL
)
TRACE_ID = re.compile(r"\b[0-9a-f]{32}\b")
PROGRAMS = {"otel-paef": COMMAND, "python": [sys.executable], "pytest": [sys.executable, "-m", "pytest"]}
PROBLEM = {
    "problem": "Refunds another item than the one asked for",
    "remedy": "Match the item to its order before refunding.",
}


def notice_the_lamp(asked):
    """Knows only what the customer wanted, so it needs the request to show both the orders and the refund."""
    results = [entry["result"] for entry in asked.entries if entry.get("tool") == "list_orders"]
    for entry in asked.entries:
        refund = entry.get("call", {}).get("issue_refund")
        if refund and results and results[0].get(refund["order_id"], {}).get("item") == "lamp":
            return opinion(0.95, entry["step"], category="value_error", **PROBLEM)
    return opinion(0.03)


def missing_lines(shown, printed):
    """The lines of the page that were not printed. `...` matches any text, and a trace id any other."""
    patterns = {
        line: TRACE_ID.sub("[0-9a-f]{32}", re.escape(line)).replace(r"\.\.\.", ".*")
        for line in shown.splitlines()
    }
    return [line for line, pattern in patterns.items() if not re.search(f"(?m)^{pattern}$", printed)]


class Reader:
    def __init__(self, folder, judge_url):
        self.folder = folder
        self.sidecar = Client()
        self.sidecar.http_url = f"http://{free_address()}"
        self.running = {}
        self.runs_sent = 0
        self.exchanged = {port: free_address().split(":")[1] for port in ("8098", "8099")}
        self.exchanged["https://api.openai.com/v1"] = judge_url
        self.env = clean_environment() | {
            "PAEF_SERVE_HTTP": self.sidecar.http_url.removeprefix("http://"),
            "PAEF_SERVE_GRPC": ANY_PORT,
            "PAEF_SERVE_SETTLE": "0.1",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "120",
            "NO_PROXY": "127.0.0.1",
            "COLUMNS": "120",
        }

    def follow(self, page):
        for kind, title, text in BLOCK.findall((ROOT / page).read_text(encoding="utf-8")):
            if kind == "console":
                for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
                    self.type(self.exchange(command), shown)
            elif kind != "text":
                with open(self.folder / title, "a", encoding="utf-8") as file:
                    file.write(self.exchange(text))
            else:
                self.watch(title, text)

    def exchange(self, text):
        places = "|".join(rf"\b{re.escape(shown)}\b" for shown in self.exchanged)
        return re.sub(places, lambda found: self.exchanged[found[0]], text)

    def type(self, command, shown):
        program, first, *rest = shlex.split(command)
        if program == "export":
            self.env.update([first.split("=")])
            return
        arguments = [*PROGRAMS[program], first, *rest]
        if first in ("serve", "webhook.py", "scripted_model.py"):
            self.start(first, arguments)
            self.watch(first, shown)
            return
        env = self.env | {"OTEL_EXPORTER_OTLP_ENDPOINT": self.sidecar.http_url}
        done = subprocess.run(
            arguments, cwd=self.folder, env=env, capture_output=True, text=True, timeout=300
        )
        assert (done.returncode, done.stderr) == (0, ""), command
        assert not missing_lines(shown, done.stdout), f"$ {command}\n{done.stdout}"
        if first == "agent.py":
            self.await_runs(len(done.stdout.splitlines()))
        for on_page, real in zip(TRACE_ID.findall(shown), TRACE_ID.findall(done.stdout), strict=False):
            self.exchanged.setdefault(on_page, real)

    def await_runs(self, count):
        self.runs_sent += count
        eventually(lambda: self.sidecar.metrics()("paef_spans_held") == 0)
        eventually(lambda: self.sidecar.request("GET", "/api/v1/totals").json()["runs"] == self.runs_sent)

    def start(self, name, arguments):
        self.stop(name)
        with open(self.folder / f"{name}.log", "w") as log:
            self.running[name] = subprocess.Popen(
                arguments, cwd=self.folder, env=self.env, stdout=log, stderr=log
            )
        if name == "serve":
            self.watch(name, "... Listening for OTLP ...")

    def watch(self, name, shown):
        log = self.folder / f"{name}.log"
        try:
            eventually(lambda: not missing_lines(shown, log.read_text(encoding="utf-8")))
        finally:
            print(log.read_text(encoding="utf-8"))

    def stop(self, name):
        if process := self.running.pop(name, None):
            process.terminate()
            process.wait(60)


@pytest.fixture
def reader(tmp_path):
    for script in (ROOT / "examples/tutorial").glob("*.*"):
        shutil.copy(script, tmp_path)
    with scripted_judge(notice_the_lamp) as judge:
        reader = Reader(tmp_path, judge.url)
        yield reader
        for name in list(reader.running):
            reader.stop(name)


def test_the_tutorial_prints_what_it_shows(reader):
    reader.follow("docs/tutorial.md")
    assert reader.runs_sent == 149


def test_a_line_that_was_not_printed_is_noticed():
    shown = f"...\n2 runs: ...\ntrace {'a' * 32}\n1 failed\n"
    assert missing_lines(shown, f"2 runs: 2 ok\ntrace {'b' * 32}\n11 failed\n") == ["1 failed"]
