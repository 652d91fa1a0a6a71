"""The requests of each workload, and how their answers are scored."""

import contextlib
import difflib
import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from bench.client import Json, chat
from bench.data import Article, Data, Labelled

_ROWS = 24
FIELDS = [
    "name",
    "eatType",
    "food",
    "priceRange",
    "customer rating",
    "area",
    "familyFriendly",
    "near",
]
_SUBJECTS = """tides; sourdough bread; the printing press; volcanoes; chess openings; migration;
solar panels; the Silk Road; jazz; vaccines; lighthouses; coffee roasting; glaciers; beekeeping;
suspension bridges; paper making"""
SUBJECTS = [subject.strip() for subject in _SUBJECTS.split(";")]


class Task(NamedTuple):
    body: Json
    # From 0 to 1.
    score: Callable[[str], float]


def schema_format(properties: Json) -> Json:
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    named = {"name": "row", "schema": {**schema, "additionalProperties": False}}
    return {"type": "json_schema", "json_schema": named}


def json_in(text: str) -> Json:
    """The object in an answer, or an empty one."""
    with contextlib.suppress(ValueError):
        return dict(json.loads(text[text.find("{") : text.rfind("}") + 1]))
    return {}


def _fields_right(expected: dict[str, str], text: str) -> float:
    found = json_in(text)
    right = [str(found.get(key)).lower() == value.lower() for key, value in expected.items()]
    return sum(right) / len(right)


def fields_prompt(names: Sequence[str], examples: Sequence[Labelled]) -> str:
    shown = "\n\n".join(
        f"Text: {text}\nJSON: {json.dumps(facts, ensure_ascii=False)}" for text, facts in examples
    )
    return (
        f"Reply with one JSON object with the keys {', '.join(names)}. "
        f'Use "" for a fact that the text does not give.\n\n{shown}'
    )


def _mentions(expected: str, text: str) -> float:
    return expected.lower() in text.lower()


def extract(data: Data, *, schema: bool = True, rows: int = _ROWS) -> list[Task]:
    labelled = [(text, {f: facts.get(f, "") for f in FIELDS}) for text, facts in data.restaurants()]
    system = (
        f"Extract the facts about the venue from the text. {fields_prompt(FIELDS, labelled[:4])}"
    )
    form = (
        {"response_format": schema_format({f: {"type": "string"} for f in FIELDS})}
        if schema
        else {}
    )
    return [
        Task(chat(f"Text: {text}", system, max_tokens=160, **form), partial(_fields_right, facts))
        for text, facts in labelled[4 : 4 + rows]
    ]


def triage(data: Data) -> list[Task]:
    tickets = data.tickets()
    queues = sorted({queue for _, queue in tickets})
    system = (
        'Route the bank customer\'s message to one queue. Reply as {"queue": "..."}.\n'
        f"Queues: {', '.join(queues)}"
    )
    form = schema_format({"queue": {"type": "string", "enum": queues}})
    return [
        Task(
            chat(text, system, max_tokens=48, response_format=form),
            partial(_fields_right, {"queue": queue}),
        )
        for text, queue in tickets[:_ROWS]
    ]


def question(article: Article, number: int, **fields: object) -> Task:
    text, answer = article.questions[number]
    system = f"Answer in a few words, from this article only.\n\n{article.text}"
    return Task(chat(text, system, **{"max_tokens": 32, **fields}), partial(_mentions, answer))


def prose(count: int) -> list[Json]:
    wordings = ["Write a long essay about {}.", "Explain {} to a newcomer, in detail."]
    return [chat(wordings[n % 2].format(s), max_tokens=96) for n, s in enumerate(SUBJECTS[:count])]


def numbered_lists() -> list[Task]:
    def score(text: str) -> float:
        return min(1, len(re.findall(r"^\d+\. ", text, re.MULTILINE)) / 8)

    wording = "Give a numbered list of 8 words about {}. No explanations."
    return [Task(chat(wording.format(subject), max_tokens=96), score) for subject in SUBJECTS[:8]]


def rewrites(data: Data) -> list[Task]:
    def likeness(expected: str, text: str) -> float:
        return difflib.SequenceMatcher(None, expected.split(), text.split()).ratio()

    system = (
        "Fix the spelling mistakes in the user's text. Reply with the whole corrected text only."
    )
    paragraphs = [article.text[:480].rpartition(" ")[0] for article in data.articles()[:6]]
    return [
        Task(
            chat(text.replace(" the ", " teh ", 2), system, max_tokens=192), partial(likeness, text)
        )
        for text in paragraphs
    ]


def needles(data: Data) -> list[Task]:
    """Eight questions on one text of about 6,000 tokens."""
    filler = " ".join(article.text for article in data.articles())[:25_000]
    codes = {subject: str(1000 + 7919 * n % 9000) for n, subject in enumerate(SUBJECTS[:8], 1)}
    size = len(filler) // len(codes)
    parts = [filler[at : at + size].rpartition(". ")[0] for at in range(0, len(filler), size)]
    text = " ".join(
        f"{part}. The code for {subject} is {code}."
        for part, (subject, code) in zip(parts, codes.items(), strict=False)
    )
    return [
        Task(
            chat(f"What is the code for {subject}?", text, max_tokens=20), partial(_mentions, code)
        )
        for subject, code in codes.items()
    ]


def sums(data: Data, count: int = 8) -> list[Task]:
    def score(result: str, text: str) -> float:
        return re.findall(r"-?\d+(?:\.\d+)?", text.replace(",", ""))[-1:] == [
            result.replace(",", "")
        ]

    system = "Solve the problem step by step, briefly, and end with the result."
    return [
        Task(chat(problem, system, max_tokens=256), partial(score, result))
        for problem, result in data.sums()[:count]
    ]
