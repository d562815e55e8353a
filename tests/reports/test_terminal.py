from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import Basis, StepType, StepVerdict, TraceVerdict
from otel_paef.reports import terminal
from otel_paef.reports.run_terminal import print_run_tree


def step(number, source=None, name=""):
    verdict = StepVerdict.PROPAGATED if source else StepVerdict.ROOT_CAUSE
    return StepResult(
        f"s{number}", StepType.EXEC, name, "", 0, 0, verdict, source=source, root=source and "s0"
    )


def draw(capsys, steps, root_cause="s0"):
    run = Evaluation(
        "ab", "cd", "", "", 0, 0, True, TraceVerdict.FAILED, Basis.CONTENT, "It broke.", steps, root_cause
    )
    print_run_tree(terminal.console(), run)
    return capsys.readouterr().out.splitlines()[1:-1]


def test_symptoms_hang_under_their_source(capsys):
    assert draw(capsys, (step(0), step(1, "s0"), step(2, "s0"), step(3, "s1"))) == [
        "  root cause  1. a tool  EXEC, span s0",
        "  ├── propagated  2. a tool  EXEC, span s1",
        "  │   └── propagated  4. a tool  EXEC, span s3",
        "  └── propagated  3. a tool  EXEC, span s2",
    ]


def test_a_long_chain_keeps_its_start_and_its_last_symptom(capsys):
    lines = draw(capsys, (step(0), *(step(number, f"s{number - 1}") for number in range(1, 2000))))

    assert [line.split("── ")[-1] for line in lines[4:]] == [
        "propagated  5. a tool  EXEC, span s4",
        "1,994 more steps",
        "propagated  2000. a tool  EXEC, span s1999",
    ]


def test_the_main_root_cause_comes_first(capsys):
    lines = draw(capsys, tuple(map(step, range(5))), root_cause="s4")

    assert (lines[0], lines[-1]) == ("  root cause  5. a tool  EXEC, span s4", "  and 4 more root causes")


def test_a_run_without_a_root_cause_shows_its_summary(capsys):
    assert draw(capsys, (), root_cause=None) == ["  It broke."]


def test_a_name_cannot_style_or_flood_the_terminal(capsys):
    (line,) = draw(capsys, (step(0, name="[link=x]\x1b]8;;x\x07" + "y" * 10_000),))

    assert "[link=x]\\x1b]8;;x\\x07y" in line
    assert len(line) < 120
