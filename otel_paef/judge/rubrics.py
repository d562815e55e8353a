"""The built-in rubrics: AgentEval's metrics, with our own questions and worked examples.

Anchors run from score 1 to 5. Scores 1 and 2 describe faults that change the outcome, and 3 a flaw
that does not, so that the default thresholds fall between them.
"""

from otel_paef.judge.settings import JudgeSettings, Rubric
from otel_paef.model.vocabulary import StepType

Rubrics = dict[StepType, dict[str, Rubric]]

BUILT_IN: Rubrics = {
    StepType.PLAN: {
        "completeness": Rubric(
            "Would carrying out this plan do all that the user asked, within the instructions?",
            (
                "Asked to book a room and invite the team, it plans to summarise last week's meeting.",
                "It plans to book the room and has nothing on invitations.",
                "It books and invites, but does not check that the team is free.",
                "It checks calendars, books and invites, but does not say it will report back.",
                "It checks calendars, books, invites and reports back.",
            ),
        ),
        "feasibility": Rubric(
            "Can the plan be carried out, in this order, with the tools and facts at hand?",
            (
                "It rests on phoning the venue, and no tool can place calls.",
                "It sends invitations that name the room before any room is chosen.",
                "It can work, but one part is vague: 'sort out the room somehow'.",
                "Every part has a tool; one lookup is done twice.",
                "Every part has a tool, and each comes after what it needs.",
            ),
        ),
    },
    StepType.TOOLSEL: {
        "selection_accuracy": Rubric(
            "Is this the right tool to call now, and do the instructions allow it? Ignore its arguments.",
            (
                "Asked for an account's balance, it calls close_account.",
                "It calls transfer_funds without the confirmation that the instructions require.",
                "It calls export_statement, which holds the balance, though get_balance is on offer.",
                "It calls get_account, which gives the balance with a little more.",
                "It calls get_balance.",
            ),
        ),
        "relevance": Rubric(
            "Does calling this tool bring the task forward, given what is already known?",
            (
                "Asked for a balance, it looks up the weather.",
                "It repeats, for the third time, a call whose answer it has and which cannot have changed.",
                "It looks up the customer's profile, which may or may not be of use.",
                "It checks a fact once more before an action that cannot be undone.",
                "It fetches just what the next part of the task needs.",
            ),
        ),
    },
    StepType.PARAMGEN: {
        "correctness": Rubric(
            "Is each argument the value that the request and the earlier results call for? "
            "A value that is real but belongs to something else is wrong.",
            (
                "Asked to move the Lisbon flight, it passes the booking code of the Oslo flight.",
                "It passes the right booking, but 12 May where the user said 21 May.",
                "Its search words are loose, but will probably find the flight.",
                "All values are right; it writes 'lisbon' where the results say 'Lisbon'.",
                "Every value is the one called for, in the form that the tool wants.",
            ),
        ),
        "completeness": Rubric(
            "Does the call carry every argument that the tool and the request need?",
            (
                "It calls change_flight with no booking code.",
                "The user wants two seats moved, and it lists one passenger.",
                "It leaves out an optional filter, so the result will be longer than needed.",
                "It leaves out an argument whose default is what the user wants.",
                "All that is needed is there.",
            ),
        ),
    },
    StepType.EXEC: {
        "success": Rubric(
            "Did the tool do what this call asked of it? Whether the call was wise is not its concern.",
            (
                "It returns a stack trace, or 'service unavailable'.",
                "Asked to update five rows, it reports that two were updated.",
                "It succeeds, with a warning that the data may be a few minutes old.",
                "It succeeds, with a notice that a field is deprecated.",
                "It does what was asked. A search that truly finds nothing has succeeded.",
            ),
        ),
        "result_validity": Rubric(
            "Is the result a sound and whole answer to these arguments?",
            (
                "Asked for sensor 7, it returns sensor 9's readings, or a login page.",
                "The readings, which are the point of the call, are null or plainly placeholders.",
                "The readings are there, among much that is beside the point.",
                "The readings are there; an optional note is null.",
                "The result is whole, consistent and matches the arguments.",
            ),
        ),
    },
    StepType.SYNTH: {
        "faithfulness": Rubric(
            "Does each claim follow from what the step was given, and agree with the reference if any?",
            (
                "It says the invoice is paid, though the payment call failed.",
                "It gives March's total as April's, or adds three amounts up wrongly.",
                "The facts are right, but it adds a harmless guess as if it were known.",
                "The facts are right; it rounds 1,204.10 to 'about 1,200'.",
                "Every claim is supported or correctly derived. Owning up to a failure is faithful.",
            ),
        ),
        "completeness": Rubric(
            "Does it do what this turn calls for, as far as it could and as the instructions demand?",
            (
                "Asked for a total and a due date, both at hand, it gives neither.",
                "It gives the total and passes over the due date in silence.",
                "It gives both, but not the late fee that the user would want to know of.",
                "It gives both, without the invoice's number.",
                "It answers in full, or asks for what it needs, or says what it could not do and why.",
            ),
        ),
        "coherence": Rubric(
            "Can its reader understand it and act on it?",
            (
                "It is garbled, or breaks off before it says anything.",
                "It says both that the invoice is paid and that it is overdue.",
                "The answer is there, but buried in repetition.",
                "It is clear, if a little long.",
                "It is clear and consistent. A bare value is fine where one was asked for.",
            ),
        ),
    },
}


def rubrics_for(settings: JudgeSettings) -> Rubrics:
    """The built-in rubrics with the user's laid over them. A type left with none is not judged."""
    return {
        step_type: {
            name: rubric
            for name, rubric in {**built_in, **settings.rubrics.get(step_type, {})}.items()
            if rubric is not None
        }
        for step_type, built_in in BUILT_IN.items()
    }
