"""The process that runs the API's queries, one at a time, until its input ends."""

import os
import pickle
import sys
from contextlib import suppress
from inspect import signature
from typing import Any

import orjson
from pydantic import ValidationError

from otel_paef.api.answers import Answer, ApiError
from otel_paef.api.page_queries import PageQueries
from otel_paef.api.queries import Queries
from otel_paef.common.errors import InputError, locate
from otel_paef.common.text import printable
from otel_paef.store.errors import HistoryError, NotFoundError

_NICENESS = 10
_LONGEST_NAME = 40


def answer(queries: Queries, name: str, parameters: dict[str, Any]) -> Answer:
    query = getattr(queries, name)
    known = signature(query).parameters
    try:
        for unknown in sorted(parameters.keys() - known):
            shown = printable(unknown, _LONGEST_NAME)
            raise InputError(f"unknown parameter {shown}: this path takes {', '.join(known)}")
        return Answer(200, orjson.dumps(query(**parameters)))
    except ValidationError as error:
        status, message = 400, "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
    except NotFoundError as error:
        status, message = 404, str(error)
    except HistoryError as error:
        status, message = 503, str(error)
    except InputError as error:
        status, message = 400, str(error)
    except Exception as error:
        status, message = 500, f"a bug in otel-paef ({locate(error)})"
    return ApiError(status, message).answer


def main() -> None:
    """Reads pickled requests, and writes for each a line with the status and the length, then the body."""
    os.nice(_NICENESS)
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    with suppress(EOFError):
        while True:
            settings, name, parameters = pickle.load(requests)
            queries = PageQueries if name.startswith("page.") else Queries
            status, body = answer(queries(*settings), name.removeprefix("page."), parameters)
            answers.write(b"%d %d\n%b" % (status, len(body), body))
            answers.flush()


if __name__ == "__main__":
    main()
