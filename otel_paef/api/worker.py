"""Answers the API's queries, in a child process."""

from inspect import signature
from typing import Any

import orjson
from pydantic import ValidationError

from otel_paef.api.answers import Answer, ApiError
from otel_paef.api.content_queries import ContentQueries
from otel_paef.api.guideline_queries import GuidelineQueries
from otel_paef.api.page_queries import PageQueries
from otel_paef.api.queries import Queries
from otel_paef.common.errors import InputError, locate
from otel_paef.common.text import printable
from otel_paef.store.errors import HistoryError, NotFoundError

_LONGEST_NAME = 40
_QUERIES = {"": Queries, "page": PageQueries, "content": ContentQueries, "guidelines": GuidelineQueries}


def answer(settings: tuple[Any, ...], name: str, parameters: dict[str, Any]) -> Answer:
    """Answers one query. `settings` are the fields of `Queries`."""
    kind, _, method = name.rpartition(".")
    query = getattr(_QUERIES[kind](*settings), method)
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
