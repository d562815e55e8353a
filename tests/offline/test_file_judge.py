from otel_paef.testing import Agent
from tests.judge.test_conversations import saved
from tests.support.chats import Chat
from tests.support.commands import printed
from tests.support.judge import Raw, opinion, scripted_judge


def greetings(count):
    return [Chat(session=str(n), first_trace=n + 1).turn(f"Hello from {n}.") for n in range(count)]


def test_every_run_is_judged_behind_a_rate_limit(tmp_path):
    limits = [Raw(429, headers={"retry-after-ms": "20"}), None, None] * 20
    with scripted_judge(lambda asked: (limits and limits.pop()) or opinion(0.1)) as server:
        usage = printed("analyze", saved(tmp_path, *greetings(34)), *server.flags)["judge"]
    assert (usage["runs"], sum(usage["requests"].values())) == ({"judged": 34}, len(server.asked))
    assert usage["requests"]["rate_limited"] > 5


def test_a_short_budget_goes_first_to_the_runs_that_rules_left_unknown(tmp_path):
    chats = greetings(60)
    for chat in chats[-3:]:
        chat.turns[0] = Agent(f"Look up {chat.trace_id(1).hex()}.")
        chat.turns[0].ask(("look_up", {"what": "it"}))
        chat.turns[0].root.parent = "f" * 16
    with scripted_judge(lambda asked: opinion(0.1)) as server:
        env = {"PAEF_JUDGE_TOKENS_PER_HOUR": "30000"}
        report = printed("analyze", saved(tmp_path, *chats), *server.flags, env=env)
    unknown = [run for run in report["runs"] if run["verdict"] == "unknown"]
    assert [(run["basis"], run.get("judge_inclusion")) for run in unknown] == [("judge", None)] * 3
    assert report["judge"]["runs"]["over_budget"] > 20
    assert sum(report["judge"]["tokens"].values()) <= 30_000
