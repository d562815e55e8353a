"""Finds the user's own words in a message that a framework has wrapped in its instructions."""

import re

_WRAPPERS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        # smolagents: its two planning prompts, and the task of an action step
        r"Below I will present you a task\..*?\nHere is the task:\n```\n(.*)\n```\s*Now begin!",
        r"You are a world expert at .*?\n(?:Here is your task:\s*Task:|Now begin! Here is your task:)"
        r"\n```\n(.*?)\n```\n(?:You can leverage|First in part).*",
        r"New task:\n(.*)",
        # smolagents' Open Deep Research
        r"You have one question to answer\. It is paramount.*?\nHere is the task:\n(.*)",
        # AutoGen's Magentic-One
        r"Below I will present you a request\..*?\nHere is the request:\n(.*)\nHere is the pre-survey:.*",
        # CrewAI
        r"Current Task: (.*?)\n\nThis is the expected? criteria for your final answer:.*",
    )
]


def users_words(message: str) -> str:
    """The user's words in a message: all of it, unless it is a known wrapper. Wrappers may be nested."""
    message = message.strip()
    for wrapper in _WRAPPERS:
        if found := wrapper.fullmatch(message):
            message = found[1].strip() or message
    return message
