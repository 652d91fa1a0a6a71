"""JSON in and out, and errors in the shape that Reame's own routes share with OpenAI's."""

import codecs
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypeVar

import msgspec
from aiohttp import web

from reame.errors import Problem, bad_request
from reame_gateway.message_json import Json

_Body = TypeVar("_Body", bound=msgspec.Struct)
_FIELD = re.compile(r"`\$\.([^`]+)`$|missing required field `(\w+)`$")

ErrorShape = Callable[[Problem], Json]

INTERNAL_ERROR = Problem(500, "internal_error", "The gateway's log has the cause.")


def decode_body(data: bytes, shape: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8), type=shape)
    except msgspec.ValidationError as error:
        field = _FIELD.search(str(error))
        raise bad_request(f"Invalid request: {error}", field and (field[1] or field[2])) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise bad_request(
            f"The body is not valid UTF-8 JSON: {error}", code="invalid_json"
        ) from None
    except RecursionError:
        raise bad_request("The body is nested too deeply.", code="invalid_json") from None


def json_response(body: object, status: int = 200) -> web.Response:
    # Not orjson, which refuses the long integers that a schema or a call's arguments may hold.
    data = msgspec.json.encode(body)
    return web.Response(body=data, status=status, content_type="application/json")


def timestamp(unix_s: float) -> str:
    return datetime.fromtimestamp(unix_s, UTC).isoformat().replace("+00:00", "Z")


def error_body(problem: Problem) -> Json:
    kind = "server_error" if problem.status >= 500 else "invalid_request_error"
    details = {"message": problem.message, "type": kind, "param": problem.param}
    return {"error": {**details, "code": problem.code}}


def error_response(problem: Problem, shape: ErrorShape) -> web.Response:
    response = json_response(shape(problem), problem.status)
    if problem.status in (429, 503):
        response.headers["Retry-After"] = str(problem.retry_after_s)
    if problem.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
