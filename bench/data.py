"""The rows that workloads use: public data sets if the user has them, and made-up rows if not."""

import csv
import json
import random
import re
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from bench import made_up

SOURCES = """\
e2e.csv        github.com/tuetschek/e2e-dataset (devset.csv)
banking77.csv  github.com/PolyAI-LDN/task-specific-datasets (banking_data/train.csv)
snips-restaurant.jsonl  github.com/sonos/nlu-benchmark (BookRestaurant), as {"text", "slots"} lines
xquad.en.json, xquad.es.json  github.com/google-deepmind/xquad
gsm8k.jsonl    github.com/openai/grade-school-math (train.jsonl)"""

_LITERAL_FACTS = ("name", "eatType", "food", "area", "near")
# About 900 tokens.
_ARTICLE_CHARACTERS = 3900

# A text, and its fields.
Labelled = tuple[str, dict[str, str]]


def split(
    rows: Sequence[Labelled], key: Callable[[Labelled], str] = lambda row: row[0]
) -> tuple[list[Labelled], list[Labelled]]:
    """The rows for examples and tuning, and the third that is only ever scored."""
    sides: tuple[list[Labelled], list[Labelled]] = [], []
    for row in rows:
        sides[zlib.crc32(key(row).encode()) % 3 == 0].append(row)
    return sides


class Article(NamedTuple):
    text: str
    # Each with its answer.
    questions: list[tuple[str, str]]


class Data:
    def __init__(self, folder: Path | None, seed: int, rows: int | None = None) -> None:
        self._folder = folder
        self._seed = seed
        # In place of the long workloads' own count.
        self.rows = rows

    def restaurants(self, *, every_text: bool = False) -> list[Labelled]:
        """Descriptions, each with its facts: one for each record, or all that the set has."""
        if not self._folder:
            return made_up.restaurants(self._random())
        rows = {}
        for row in self._csv("e2e.csv"):
            facts = dict(re.findall(r"(\w[\w ]*)\[(.*?)\]", row["mr"]))
            # Many of the set's texts leave out facts that their labels have.
            if all(facts.get(key, "").lower() in row["ref"].lower() for key in _LITERAL_FACTS):
                rows[row["ref" if every_text else "mr"]] = (row["ref"], facts)
        found = list(rows.values())
        return self._random().sample(found, len(found))

    def tickets(self) -> list[tuple[str, str]]:
        """Messages, each with its queue."""
        if not self._folder:
            return made_up.tickets(self._random())
        found = list({row["text"]: row["category"] for row in self._csv("banking77.csv")}.items())
        return self._random().sample(found, len(found))

    def bookings(self) -> list[Labelled]:
        """Requests, each with the slots that it fills."""
        if not self._folder:
            return made_up.restaurants(self._random())
        rows = map(json.loads, self._text("snips-restaurant.jsonl").splitlines())
        found = list({row["text"]: row["slots"] for row in rows}.items())
        return self._random().sample(found, len(found))

    def articles(self) -> list[Article]:
        if not self._folder:
            return [Article(*article) for article in made_up.articles(self._random())]
        found = []
        for article in json.loads(self._text("xquad.en.json"))["data"]:
            text = "\n\n".join(paragraph["context"] for paragraph in article["paragraphs"])
            kept = text[:_ARTICLE_CHARACTERS].rpartition(". ")[0] + "."
            questions = [
                (item["question"], item["answers"][0]["text"])
                for paragraph in article["paragraphs"]
                if paragraph["context"] in kept
                for item in paragraph["qas"]
            ]
            if len(text) >= 0.9 * _ARTICLE_CHARACTERS and len(questions) >= 8:
                found.append(Article(kept, self._random().sample(questions, len(questions))))
        return self._random().sample(found, len(found))

    def xquad(self, language: str = "en") -> str | None:
        return self._text(f"xquad.{language}.json") if self._folder else None

    def pages(self) -> Path | None:
        """The folder of the real pages that exams/real/pages.tsv lists, if the user has them."""
        folder = self._folder and self._folder / "pages"
        return folder if folder and folder.is_dir() else None

    def sums(self) -> list[tuple[str, str]]:
        """Word problems, each with its result."""
        if not self._folder:
            return made_up.sums(self._random())
        rows = map(json.loads, self._text("gsm8k.jsonl").splitlines())
        found = [(row["question"], row["answer"].rpartition("#### ")[2]) for row in rows]
        return self._random().sample(found, len(found))

    def _random(self) -> random.Random:
        return random.Random(self._seed)

    def _csv(self, name: str) -> list[dict[str, str]]:
        return list(csv.DictReader(self._text(name).splitlines(keepends=True)))

    def _text(self, name: str) -> str:
        assert self._folder
        if not (self._folder / name).is_file():
            raise SystemExit(f"{self._folder} has no {name}. The files come from:\n{SOURCES}")
        return (self._folder / name).read_text(encoding="utf-8-sig")
