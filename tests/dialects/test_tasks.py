import pytest

from otel_paef.dialects.tasks import users_words

ASKED = "Which turbine failed?\n```\nT-7\n```"
SURVEY = "Below I will present you a task.\n\nList facts.\n\nHere is the task:\n```\n{}\n```\nNow begin!"
RESEARCH = "You have one question to answer. It is paramount that you try.\nHere is the task:\n{}"


@pytest.mark.parametrize(
    "wrapper",
    [
        "New task:\n{}",
        SURVEY,
        SURVEY.format(RESEARCH),
        "\nCurrent Task: {}\n\nThis is the expected criteria for your final answer: a name",
    ],
)
def test_a_frameworks_wrapper_is_left_out(wrapper):
    assert users_words(wrapper.format(ASKED)) == ASKED


@pytest.mark.parametrize(
    "said", ["I am in a hurry.\nHere is the task:\nCount them.", "A new task:\nCount them."]
)
def test_a_user_who_writes_like_one_keeps_every_word(said):
    assert users_words(said) == said
