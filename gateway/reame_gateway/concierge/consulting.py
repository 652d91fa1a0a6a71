"""What the escalation model is asked about a shortlist of facts.

Its reply is only looked up in the shortlist, so no visitor's text can make it invent a value.
"""

import contextlib
from collections.abc import Sequence

import msgspec

from reame.protocol.events import Text
from reame.protocol.jobs import Constraint, Generate, Sampling
from reame.protocol.prompts import ChatPrompt, Message

_NONE = "Not stated"


def choosing_job(shortlist: Sequence[str], question: str) -> Generate:
    """For any OpenAI endpoint, so with a plain schema and no logprobs."""
    schema = {
        "type": "object",
        "properties": {"fact": {"type": "string", "enum": [*shortlist, _NONE]}},
        "required": ["fact"],
        "additionalProperties": False,
    }
    instructions = (
        "Answer the customer's question by copying one of these facts. If none gives the answer, "
        f'or the question is about something else, copy "{_NONE}". Reply as {{"fact": "..."}}.\n\n'
    )
    return Generate(
        ChatPrompt(
            (Message("system", instructions + "\n".join(shortlist)), Message("user", question))
        ),
        Sampling(temperature=0),
        constraint=Constraint("json_schema", msgspec.json.encode(schema).decode()),
        streamed=False,
    )


def chosen(reply: Text, shortlist: Sequence[str]) -> list[str] | None:
    """The fact, or no fact; None if the reply is neither."""
    with contextlib.suppress(ValueError, RecursionError):
        match msgspec.json.decode(reply.text):
            case {"fact": str(line)} if line in (*shortlist, _NONE):
                return [line] if line in shortlist else []
    return None
