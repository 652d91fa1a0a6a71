"""Restates a job in OpenAI's own terms, for an endpoint that refuses Reame's additions."""

import contextlib

import msgspec
from msgspec.structs import replace

from reame.protocol.events import Text
from reame.protocol.jobs import Constraint, Generate
from reame.protocol.prompts import ChatPrompt

# The sampling fields that OpenAI does not have, each with the value that turns it off.
UNUSED_EXTRAS = {"top_k": None, "min_p": 0.0, "repetition_penalty": 1.0}

_FIELD = "answer"
# Room for the JSON around the answer.
_WRAPPER_TOKENS = 16


def standard_job(job: Generate) -> Generate:
    """Equal to `job` if that uses none of the additions."""
    sampling = replace(job.sampling, **UNUSED_EXTRAS)
    job = replace(job, sampling=sampling, salt="")
    if not job.constraint:
        return job
    if not isinstance(job.prompt, ChatPrompt) or job.constraint.kind == "grammar":
        # OpenAI takes no grammar, and its completions no format. The answer is still checked.
        return replace(job, constraint=None)
    if job.constraint.kind == "json_schema":
        return replace(job, constraint=replace(job.constraint, shown=msgspec.UNSET))
    # Stop strings and logprobs would apply to the JSON, and not to the answer in it.
    max_tokens = job.max_tokens and job.max_tokens + _WRAPPER_TOKENS
    schema = _as_schema(job.constraint)
    return replace(job, constraint=schema, max_tokens=max_tokens, stop=(), logprobs=None)


def unwrapped(answer: Text) -> Text:
    """The choice or the match itself, from the reply to a job whose constraint became a schema."""
    with contextlib.suppress(ValueError, KeyError):
        return replace(answer, text=msgspec.json.decode(answer.text, type=dict[str, str])[_FIELD])
    return answer


def _as_schema(constraint: Constraint) -> Constraint:
    if constraint.kind == "choice":
        rule = {"enum": msgspec.json.decode(constraint.source)}
    else:
        rule = {"pattern": f"^(?:{constraint.source})$"}
    schema = {
        "type": "object",
        "properties": {_FIELD: {"type": "string", **rule}},
        "required": [_FIELD],
        "additionalProperties": False,
    }
    return Constraint("json_schema", msgspec.json.encode(schema).decode(), strict=True)
