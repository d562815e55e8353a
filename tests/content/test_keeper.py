"""What is kept, for how long and in how many bytes, in SQLite and in PostgreSQL."""

import json
import random
import sqlite3
import time
from contextlib import closing
from functools import partial

import pytest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from pydantic import SecretStr

from otel_paef.common.errors import InputError
from otel_paef.content import keeper as keeper_module
from otel_paef.content.opening import FILE_NAME, content_database
from otel_paef.content.pieces import Packer, unpack
from otel_paef.otlp.wire import log_record
from otel_paef.store.editor import edit_history
from otel_paef.store.errors import HistoryError
from otel_paef.testing import Agent
from tests.content.support import keeping, noise, order_run, records, trace_id
from tests.support.commands import command


@pytest.fixture(params=["sqlite", "postgres"])
def keeper(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    return partial(keeping, tmp_path, url and SecretStr(url))


def logged(number, text):
    record = LogRecord(trace_id=number.to_bytes(16), span_id=b"12345678", body={"string_value": text})
    return log_record(record.SerializeToString())


def forget(kept, trace_ids=(), users=()):
    with content_database(kept.location) as database, database.write() as store:
        return store.forget(trace_ids, users)


def test_a_run_comes_back_byte_for_byte_with_its_logs_and_the_reason(keeper):
    agent, logs = order_run(request=noise(9000, 1)), [logged(1, "said in a log")]
    with keeper() as kept:
        kept.keep(agent, 1, reasoning="It made the id up.", logs=logs)
        kept.keep(agent, 2)
        assert kept.run(1) == (records(agent, 1), logs, "It made the id up.", "")
        assert kept.run(2).spans == records(agent, 2)
        assert kept.run(3) is None


def test_a_later_part_of_a_trace_joins_what_is_kept(keeper):
    agent = order_run()
    spans = records(agent, 1)
    with keeper() as kept:
        kept.keep(agent, 1, reasoning="It made the id up.")
        del agent.spans[1]
        kept.keep(agent, 1)
        assert (kept.run(1).spans, kept.run(1).reasoning) == (spans, "It made the id up.")


def test_a_run_that_the_judge_no_longer_blames_loses_its_reason(keeper):
    with keeper() as kept:
        kept.keep(order_run(), 1, reasoning="It never made the refund.")
        kept.keep(order_run(), 1)
        assert kept.run(1).reasoning == ""


def test_a_good_run_stays_while_it_is_among_the_latest_or_up_for_review_or_labelled(keeper):
    recovered = Agent("Where is order A-7731?")
    recovered.call("get_order", {"order_id": "A-7731"}, error="timed out")
    recovered.call("get_order", {"order_id": "A-7731"}, {"status": "shipped"})
    recovered.say("It has shipped.")
    with keeper(latest=2) as kept:
        kept.keep(order_run(), 1)
        for number in 2, 3:
            kept.keep(order_run(fails=False), number)
        with edit_history(kept.location) as editor:
            editor.label(trace_id(2), "good")
        kept.keeper.keep([kept.offer(order_run(fails=False), number) for number in range(4, 9)])
        assert kept.numbers() == [1, 2, 7, 8]

        kept.keeper.keep(
            [kept.offer(recovered, 9), *(kept.offer(order_run(fails=False), n) for n in (10, 11, 12))]
        )
        assert kept.numbers() == [1, 2, 9, 11, 12]


def test_the_sample_has_its_share_of_good_runs(tmp_path):
    numbers = [random.Random(seed).getrandbits(127) for seed in range(100)]
    with keeping(tmp_path, latest=0, sample_rate=0.3) as kept:
        kept.keeper.keep([kept.offer(order_run(fails=False), number) for number in numbers])
        assert 18 <= len(kept.numbers()) <= 42


def test_the_oldest_go_first_at_the_byte_limit_and_labelled_ones_last(keeper, tmp_path):
    with keeper(max_bytes=1 << 20) as kept:
        for number in range(1, 13):
            kept.keep(order_run(request=noise(200_000, number)), number)
            if number == 1:
                with edit_history(kept.location) as editor:
                    editor.label(trace_id(1), "bad")
            assert sum(file.stat().st_size for file in tmp_path.glob(f"{FILE_NAME}*")) < 1.05 * 2**20
        first, *others = kept.numbers()
        assert (first, others) == (1, list(range(others[0], 13)))
        assert 4 <= len(others) <= 7

        done = kept.keep(order_run(request=noise(800_000, 0)), 13)
        assert list(done.faults) == ["it needs over half of content.max_bytes"]
        assert kept.numbers() == [first, *others]


def test_a_history_is_not_stored_again_for_each_prompt_or_turn(keeper):
    agent, sent, said = Agent("Hello."), 0, 0
    with keeper(sample_rate=1) as kept:
        for number in range(1, 21):
            for step in range(3):
                agent.call("read", {"page": step}, noise(5000, number * 10 + step))
            agent.say("Done.")
            kept.keep(agent, number)
            last = records(agent, number)
            sent, said = sent + sum(len(span.data) for span in last), said + 15_000
            agent.next_trace("Go on.")
        assert sent > 35 * said
        assert kept.size() < 3 * said
        forget(kept, [trace_id(number) for number in range(1, 20)])
        assert kept.run(20).spans == last
        forget(kept, [trace_id(20)])
        assert kept.size() < 60_000  # SQLite's empty tables


@pytest.mark.parametrize("seed", range(5))
def test_any_bytes_are_unpacked_as_they_were(seed):
    draw, packer = random.Random(seed), Packer()
    blocks = [b"", b"\0" * 3000, b"acdb" * 900, *(draw.randbytes(draw.randrange(9000)) for _ in range(5))]
    for _ in range(10):
        data = b"".join(draw.choices(blocks, k=draw.randrange(6))) + b"."
        assert unpack(*packer.pack(data)) == data


def test_what_has_expired_is_not_read_and_is_deleted_even_with_keeping_off(keeper, monkeypatch):
    with keeper(keep="1h") as kept:
        kept.keep(order_run(), 1)
    with keeper(keep=None) as kept:
        assert (kept.keeper.keep([]).is_empty, kept.numbers()) == (False, [1])
        later = time.time() + 3601
        monkeypatch.setattr(time, "time", lambda: later)
        assert (kept.run(1), kept.numbers()) == (None, [])
        assert kept.keeper.keep([]).is_empty


def test_a_shorter_age_applies_to_what_is_kept_already(keeper):
    with keeper() as kept:
        kept.keep(order_run(), 1)
    with keeper(keep="0.001s") as kept:
        assert kept.keeper.keep([]).is_empty


def test_nothing_that_waits_brings_a_forgotten_run_or_user_back(keeper):
    with keeper() as kept:
        for number, user in enumerate(("ada", "bob", "bob", "eve"), 1):
            kept.keep(order_run(user=user), number)
        waiting = [kept.offer(order_run(user=user), n) for n, user in ((1, "ada"), (5, "bob"), (6, "ada"))]
        assert forget(kept, [trace_id(1)], ["bob"]) == 3
        kept.keeper.keep(waiting)
        kept.keep(order_run(user="bob"), 7)
        assert kept.numbers() == [4, 6, 7]


def test_forgetting_leaves_no_byte_in_the_file_or_its_log(tmp_path):
    def on_disk():
        return b"".join(file.read_bytes() for file in tmp_path.glob(f"{FILE_NAME}*"))

    with keeping(tmp_path) as kept:
        kept.keep(order_run(user="eve"), 3)
        for number in 1, 2:
            kept.keep(order_run(request=noise(20_000, 0)), number)
        kept.keep(order_run(user="eve", request=noise(20_000, 1)), 4)
        with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
            theirs = f"SELECT body FROM content_runs WHERE trace_id = '{trace_id(1)}'"
            bodies = db.execute(f"{theirs} UNION SELECT body FROM content_pieces WHERE uses = 1").fetchall()
        marks = [body[at : at + 16] for (body,) in bodies for at in range(300, len(body) - 16, 200)]
        before = sum(mark in on_disk() for mark in marks)
        said = command("forget", "--user", "ada", "--data-dir", tmp_path, exit_code=0).stdout
        assert "2 runs" in said
        assert (before > 100, kept.numbers()) == (True, [3, 4])
        assert not any(mark in on_disk() for mark in marks)


def test_a_newer_format_is_left_alone_and_a_damaged_file_is_replaced(tmp_path):
    path = tmp_path / FILE_NAME
    with keeping(tmp_path) as kept:
        kept.keep(order_run(), 1)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE content_format SET version = 2")
    written = path.read_bytes()
    with keeping(tmp_path) as kept, pytest.raises(HistoryError, match="content format 2"):
        kept.keep(order_run(), 2)
    assert path.read_bytes() == written

    path.write_bytes(b"not a database" * 500)
    assert "content is damaged" in command("show", trace_id(1), "--content", "--data-dir", tmp_path).stderr
    with keeping(tmp_path) as kept:
        with pytest.raises(HistoryError, match="damaged"):
            kept.keep(order_run(), 3)
        kept.keep(order_run(), 3)
        assert kept.numbers() == [3]


MASK = """
import time

def mask(text, name):
    if text == "raise":
        raise ValueError(text)
    if text == "hang":
        time.sleep(60)
    if text == "nothing":
        return None
    return "***" if name == "pin" else text.replace("Zoë", "NAME")
"""


def test_every_text_is_masked_and_a_run_whose_masking_fails_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(keeper_module, "MASK_SECONDS", 0.5)
    (tmp_path / "masking.py").write_text(MASK, encoding="utf-8")
    agent = Agent("I am Zoë.", service="Zoë's shop")
    agent.root.attributes["pin"] = 73319042
    agent.call("log_in", {"pin": 73319042, "Zoë": [json.dumps({"name": "Zoë"})]}, error="Zoë is locked out")
    agent.say("You are in, Zoë.")
    with keeping(tmp_path, mask=f"{tmp_path}/masking.py:mask") as kept:
        kept.keep(agent, 1, reasoning="Zoë is not in.", logs=[logged(1, "Zoë")])
        data = kept.run(1).dump()
        assert (b"Zo" in data, b"73319042" in data, data.count(b"***") > 2) == (False, False, True)
        shown = command("show", trace_id(1), "--content", "--data-dir", tmp_path).stdout
        assert "User: I am NAME." in shown

        for number, request in enumerate(("raise", "hang", "nothing"), 2):
            (fault,) = kept.keep(order_run(request=request), number).faults
            assert fault.startswith("content.mask")
        assert kept.numbers() == [1]


@pytest.mark.parametrize("name", ["missing.py:mask", "json:missing", "os.path:basename"])
def test_a_mask_that_cannot_work_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=r"content\.mask"), keeping(tmp_path, mask=name):
        pass
