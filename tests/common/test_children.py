import asyncio
import os
from contextlib import closing

import pytest

from otel_paef.common.children import Child, ChildError, ChildTimeoutError


def test_a_child_answers_and_outlives_an_error_whose_message_it_keeps_to_itself():
    with closing(Child("os")) as child:
        pid = child.call("getpid", seconds=60)
        with pytest.raises(ChildError, match="FileNotFoundError") as raised:
            child.call("stat", "a secret", seconds=60)
        assert "secret" not in str(raised.value)
        assert child.call("getpid", seconds=60) == pid != os.getpid()


def test_a_child_that_dies_is_replaced():
    with closing(Child("os")) as child:
        with pytest.raises(ChildError, match="ended"):
            child.call("_exit", 1, seconds=60)
        assert child.call("getppid", seconds=60) == os.getpid()


def test_a_call_that_overruns_or_is_cancelled_leaves_no_answer_for_the_next():
    async def scenario(child):
        with pytest.raises(ChildTimeoutError):
            await child.call_async("sleep", 600, seconds=0.1)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(child.call_async("sleep", 600, seconds=600), 0.5)
        return await child.call_async("gmtime", 0, seconds=60)

    with closing(Child("time")) as child:
        assert asyncio.run(scenario(child)).tm_year == 1970
