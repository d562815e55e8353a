"""A conversation's turns through `serve`: in any order, across a restart, and as `analyze` has them."""

from pathlib import Path

import pytest

from otel_paef.config.loading import load_settings
from otel_paef.judge.settings import JudgeSettings
from otel_paef.otlp.wire import join_spans
from tests.support.chats import Chat
from tests.support.commands import command, printed
from tests.support.judge import HANG, scripted_judge
from tests.support.sidecar import embedded
from tests.support.sink import attributes_of, eventually

RULES = Path(__file__).parents[2] / "examples" / "rules" / "paef.yaml"
SPANS = 6 + 2 + 4 + 2


@pytest.fixture
def chat():
    """No prompt repeats an earlier turn, so only the memory can tie them."""
    verify = "verify_identity", {"name": "Kim"}, {"verified": True}
    lookup = "get_order", {"name": "kettle"}, {"order_id": "ORD-7731", "total": 49.9}
    refund = "issue_refund", {"order_id": "ORD-7731", "amount": 49.9}, {"status": "refunded"}
    chat = Chat("none").turn("Refund my kettle.", verify, lookup).turn("Well?").turn("Yes.", refund)
    return chat.turn("That is not what I asked for.")


def serve(folder, sink, sections=(), **settings):
    sections = {"evaluation": load_settings(RULES).evaluation, **dict(sections)}
    return embedded(folder, sink.http_url, sections=sections, **settings)


def assert_remembered(sink, chat):
    spans = sink.wait_for_spans(SPANS)
    tops = [
        attributes_of(span) for span in sorted(spans, key=lambda s: s.trace_id) if not span.parent_span_id
    ]
    assert [top["paef.trace.verdict"] for top in tops] == ["ok"] * 4
    assert [top.get("paef.conversation.signal") for top in tops] == [None, None, None, "objection"]
    assert tops[3]["paef.conversation.suspect"] == chat.trace_id(3).hex()


@pytest.mark.parametrize("workers", [1, 2])
def test_turns_that_arrive_together_and_backwards_are_evaluated_in_order(tmp_path, sink, chat, workers):
    with serve(tmp_path, sink, settle=0, workers=workers) as sidecar:
        sidecar.send(chat.request(4, 3, 2, 1))
        assert_remembered(sink, chat)


def test_a_turn_that_lost_its_root_holds_up_no_later_one_and_fails_none(tmp_path, sink, chat):
    with serve(tmp_path, sink, settle=0, remote_quiet=600) as sidecar:
        chat.turns[0].spans[1].attributes["session.id"] = chat.turns[0].root.attributes["session.id"]
        sidecar.send(join_spans(chat.records(1)[:-1]))
        sidecar.send(chat.request(2, 3, 4))
        eventually(lambda: len(sidecar.evaluations) == 3)
        assert [run.verdict for run in sidecar.evaluations] == ["ok"] * 3


def test_the_memory_outlasts_a_restart_and_holds_no_content(tmp_path, sink, chat):
    with serve(tmp_path, sink) as sidecar:
        sidecar.send(chat.request(1))
        sidecar.flush()
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("spool*"))
    assert not any(word in stored.lower() for word in (b"session-of-kim", b"ord-7731", b"kettle"))
    with serve(tmp_path, sink, settle=600) as sidecar:
        sidecar.send(chat.request(4, 3, 2))
    with serve(tmp_path, sink, settle=0):
        assert_remembered(sink, chat)


def test_a_turn_waits_neither_for_its_judge_nor_for_that_of_the_one_before(tmp_path, sink, chat):
    with scripted_judge(lambda _: HANG) as judge:
        sections = {
            "judge": JudgeSettings(url=judge.url, model="scripted", deadline=600, conversation_idle=0)
        }
        with serve(tmp_path, sink, sections, settle=0, stop_timeout=60) as sidecar:
            for number in range(1, 5):
                sidecar.send(chat.request(number))
                sidecar.flush()
                eventually(lambda: judge.asked)
    assert_remembered(sink, chat)


def test_reports_show_the_turns_together_from_the_history_and_from_a_file(tmp_path, sink, chat):
    folder, file, last = tmp_path / "data", tmp_path / "chat.pb", chat.trace_id(4).hex()
    file.write_bytes(chat.request(4, 3, 2, 1))
    with serve(folder, sink) as sidecar:
        sidecar.send(chat.request(1, 2, 3, 4))
        sidecar.flush()
        listed = [
            sidecar.request("GET", f"/api/v1/runs?signal={name}").json() for name in ("any", "hand_off")
        ]
    assert [[run["trace_id"] for run in page["runs"]] for page in listed] == [[last], []]

    (served,) = printed("report", "--data-dir", folder)["troubled"]["latest"]
    (analysed,) = printed("analyze", file, "--config", RULES)["conversations"]
    assert served["turns"] == analysed["turns"]
    assert served["turns"][3]["signals"] == [{"signal": "objection", "suspect": chat.trace_id(3).hex()}]
    for arguments in (
        ("analyze", file),
        ("show", chat.trace_id(1).hex(), file),
        ("show", last, "--data-dir", folder),
    ):
        assert "the user objects; see turn 3" in command(*arguments, exit_code=0).stdout
