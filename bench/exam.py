"""The concierge's exams: invented businesses, real pages, and XQuAD with its answers taken out."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from reame.text.decoding import read_text
from reame_gateway.concierge.stenografo.shapes import sentences

KINDS = ("direct", "paraphrased", "unanswerable")
MARKS = (
    "direct: right",
    "paraphrased: right",
    "paraphrased: right, offered or in closest",
    "unanswerable: refused",
    "all: wrong",
)
_EXAMS = Path(__file__).with_name("exams")


class Question(NamedTuple):
    kind: str
    text: str
    # Any one of these marks the right fact. None for a question that has no answer.
    marks: list[str]

    def is_met_by(self, text: str) -> bool:
        """A mark may be several strings joined by ` && `, and then the text must hold them all."""
        held = _folded(text)
        return any(all(_folded(each) in held for each in mark.split(" && ")) for mark in self.marks)

    def grade(self, facts: Sequence[str], closest: Sequence[str]) -> dict[str, bool]:
        """Right is one fact, and the right one. Wrong is any facts, none of which is right."""
        met = any(map(self.is_met_by, facts))
        marks = {"all: wrong": bool(facts) and not met}
        if not self.marks:
            return marks | {"unanswerable: refused": not facts}
        return marks | {
            f"{self.kind}: right": met and len(facts) == 1,
            f"{self.kind}: right, offered or in closest": any(
                map(self.is_met_by, facts or closest)
            ),
        }


class Exam(NamedTuple):
    name: str
    source: str
    questions: list[Question]
    language: str = ""  # Given for the real pages.


def businesses(split: str) -> list[Exam]:
    return [
        Exam(source.name, read_text(source, "source"), _questions(source.with_suffix(".tsv")))
        for source in sorted((_EXAMS / split).iterdir())
        if source.suffix != ".tsv"
    ]


def real(folder: Path, split: str) -> list[Exam]:
    """The pages that exams/real/pages.tsv lists, which `folder` holds as SPLIT/FILE."""
    listed = read_text(_EXAMS / "real" / "pages.tsv", "list of pages").splitlines()
    return [
        Exam(
            page["file"],
            read_text(folder / split / page["file"], "page"),
            _questions((_EXAMS / "real" / split / page["file"]).with_suffix(".tsv")),
            page["language"],
        )
        for page in csv.DictReader(listed, delimiter="\t")
        if page["split"] == split
    ]


def _questions(file: Path) -> list[Question]:
    rows = [f"{line}\t".split("\t")[:3] for line in read_text(file, "exam").splitlines()]
    return [Question(kind, text, marks.split("|") if marks else []) for kind, text, marks in rows]


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def xquad(text: str) -> list[Exam]:
    """Each article as a sheet of sentences. A third of those that answer a question are removed."""
    exams = []
    for article in json.loads(text)["data"]:
        title, paragraphs = article["title"].replace("_", " "), article["paragraphs"]
        lines = [" ".join(each.split()) for p in paragraphs for each in sentences(p["context"])]
        asked = [
            (item["question"], answer, _sentence_at(paragraph["context"], answer["answer_start"]))
            for paragraph in paragraphs
            for item in paragraph["qas"]
            for answer in item["answers"][:1]
        ]
        removed = set(list(dict.fromkeys(line for _, _, line in asked))[::3])
        source = "\n".join(f"{title}: {line}" for line in lines if line not in removed)
        questions = [
            Question("direct", question, [answer["text"]])
            if line not in removed
            else Question("unanswerable", question, [])
            for question, answer, line in asked
            # Where another sentence gives the answer too, nothing is absent.
            if line not in removed or answer["text"].casefold() not in source.casefold()
        ]
        exams.append(Exam(title, source, questions))
    return exams


def _sentence_at(paragraph: str, place: int) -> str:
    start = 0
    for sentence in sentences(paragraph):
        start = paragraph.index(sentence, start) + len(sentence)
        if place < start:
            break
    return " ".join(sentence.split())
