import json

import pytest

from otel_paef.dialects.loose import parse
from otel_paef.dialects.prompt_parser import MIN_SHARED_CHARS, PromptParser

MESSAGES = [
    {"role": "system", "content": "x" * MIN_SHARED_CHARS},
    {"role": "user", "content": 'one, "two"], [three', "tags": [[1, 2], [3, 4]]},
    ["user", "a,b"],
    {"role": "assistant", "content": "\\,]"},
]


def test_an_earlier_prompt_reuses_the_messages_of_a_later_one():
    parser = PromptParser()
    later, _ = parser.parse(json.dumps(MESSAGES))
    earlier, _ = parser.parse(json.dumps(MESSAGES[:2]))
    assert earlier == MESSAGES[:2]
    assert earlier[1] is later[1]


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_wherever_two_prompts_part_the_result_is_that_of_a_plain_parse(separators):
    text = json.dumps(MESSAGES, separators=separators)
    for end in range(MIN_SHARED_CHARS, len(text)):
        parser = PromptParser()
        parser.parse(text)
        assert parser.parse(text[:end] + "]") == parse(text[:end] + "]")


def test_instructions_are_parsed_again_only_when_they_change():
    parser = PromptParser()
    text = json.dumps([{"type": "text", "content": "Be brief."}])
    parts, _ = parser.parse_instructions(text)
    assert parser.parse_instructions(text)[0] is parts
    assert parser.parse_instructions(text[:-4]) == ([{"type": "text", "content": "Be brief"}], True)
