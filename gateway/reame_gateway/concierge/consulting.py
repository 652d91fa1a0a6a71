"""What the language models are asked about a few facts.

Nothing that they write is passed on: the small one says Yes or No to a fact, and the big one's
reply is only looked up in the shortlist. So no visitor's text can make either invent a value.
"""

import contextlib
import math
from collections.abc import Sequence

import msgspec

from reame.messages import Constraint, Job, Message, Sampling, Text

_NONE = "Not stated"
# A careful guess at the shortest tokens, and the room that the examples and a question need.
_BYTES_PER_TOKEN, _SPARE_TOKENS = 2.2, 900
_GREEDY = Sampling(temperature=0)
_RIVALS = 20

_EXAMPLES = [
    ("Haircut: £20", "How much to get a trim?", "Yes"),
    ("Beef burger: £9", "How much is a fish burger?", "No"),
    ("Si paga solo in contanti.", "Prendete assegni?", "Yes"),
    ("Corso di inglese: 200 €", "Quanto costa il corso di tedesco?", "No"),
]
# Small models lean to Yes, each by its own amount. These, half of which deserve it, measure that.
CONTROLS = [
    ("Window cleaning: £30", "What do you charge to wash the glass?"),
    ("Window cleaning: £30", "How much is gutter cleaning?"),
    ("Chiuso la domenica.", "Lavorate nel fine settimana?"),
    ("Torta di mele: 4 €", "Quanto costa la torta al cioccolato?"),
]


def fits(facts: Sequence[str], context_tokens: int) -> bool:
    size = sum(len(fact.encode()) + 1 for fact in facts)
    return size / _BYTES_PER_TOKEN + _SPARE_TOKENS < context_tokens


def warming_job(background: Sequence[str]) -> Job:
    return Job(_opening(background), thinking=False, warm=True)


def judging_job(background: Sequence[str], fact: str, question: str) -> Job:
    """`background` is the whole sheet if it fits: the same for every question, so read once."""
    return Job(
        (*_opening(background), _query(fact, question)),
        _GREEDY,
        max_tokens=1,
        constraint=Constraint("choice", '["Yes", "No"]'),
        thinking=False,
        logprobs=_RIVALS,
        streamed=False,
    )


def leaning(reply: Text) -> float:
    """The log-odds of Yes against No. A model that has neither in mind leans nowhere."""
    rivals = [rival for token in reply.logprobs[:1] for rival in token.likeliest]
    floor = min((rival.logprob for rival in rivals), default=0)

    def logprob(word: bytes) -> float:
        found = [each.logprob for each in rivals if each.piece.strip().lower() == word]
        return math.log(sum(map(math.exp, found)) or math.exp(floor) or 1)

    return logprob(b"yes") - logprob(b"no")


def choosing_job(shortlist: Sequence[str], question: str) -> Job:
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
    return Job(
        (Message("system", instructions + "\n".join(shortlist)), Message("user", question)),
        _GREEDY,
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


def _opening(background: Sequence[str]) -> tuple[Message, ...]:
    briefing = "\n".join(["A business has published these facts:", *background])
    examples = (
        message
        for fact, question, verdict in _EXAMPLES
        for message in (_query(fact, question), Message("assistant", verdict))
    )
    return (Message("system", briefing), *examples) if background else tuple(examples)


def _query(fact: str, question: str) -> Message:
    return Message(
        "user", f"Fact: {fact}\nQuestion: {question}\nDoes the fact answer the question?"
    )
