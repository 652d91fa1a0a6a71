"""Questions over a folder of XQuAD's articles: `reame run --docs`, beside llama-server.

llama-server is handed the passages that Reame found, in rank order, so its time has no search.
"""

import contextlib
import dataclasses
import json
import random
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from bench.arms import ARMS, Arm, Server, Setup
from bench.client import MODEL, Json, chat
from bench.data import Data
from reame.config.settings import ConciergeConfig
from reame.models.library import obtain
from reame.text.terminal import format_table
from reame_gateway.documents.passages import Passage
from reame_gateway.documents.prompts import INSTRUCTIONS, passages_message
from reame_workers.machine import usable_cores

# The search's margins were chosen on every third article, so those are never asked about.
_TUNING_STRIDE = 3
_EXISTING = click.Path(exists=True, path_type=Path)


class Question(NamedTuple):
    text: str
    answer: str
    file: str


class Reply(NamedTuple):
    text: str
    passages: list[Passage]
    seconds: float
    prompt_tokens: int
    cached_tokens: int


def write_folder(articles: Sequence[Json], folder: Path) -> list[list[Question]]:
    """Writes every article, and returns the questions on each paragraph that is scored."""
    folder.mkdir()
    scored = []
    for number, article in enumerate(articles):
        file, paragraphs = f"{article['title']}.txt", article["paragraphs"]
        (folder / file).write_text("\n\n".join(each["context"] for each in paragraphs), "utf-8")
        for paragraph in paragraphs if number % _TUNING_STRIDE else ():
            items = paragraph["qas"]
            scored.append([Question(q["question"], q["answers"][0]["text"], file) for q in items])
    return scored


@contextlib.contextmanager
def _running(arm: Arm, setup: Setup) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as directory:
        server = Server(arm, setup, Path(directory))
        with server.process:
            server.connect()
            yield server


def _ask(server: Server, body: Json) -> Reply:
    started = time.perf_counter()
    reply = server.client.call("/v1/chat/completions", {"model": MODEL, **body})
    seconds, usage = time.perf_counter() - started, reply["usage"]
    return Reply(
        reply["choices"][0]["message"]["content"].partition("\n\nSources: ")[0],
        [Passage(number=0, sentences=(), **source) for source in reply.get("sources", ())],
        seconds,
        usage["prompt_tokens"],
        usage["prompt_tokens_details"]["cached_tokens"],
    )


def _ask_reame(setup: Setup, folder: Path, bodies: Sequence[Json]) -> list[Reply]:
    defaults = ConciergeConfig()
    settings = {
        "concierge_embedding_model": obtain(defaults.default_model("embedding")).path,
        "concierge_rerank_model": obtain(defaults.rerank_model).path,
    }
    arm = dataclasses.replace(ARMS["reame"], settings=settings, flags=("--docs", str(folder)))
    with _running(arm, setup) as server:
        server.process.wait_until(
            lambda: "Serving on" in server.process.log.read_text(), "indexing"
        )
        # It would start in the middle of the first question that needs it.
        server.client.call("/v1/rerank", {"query": "start", "documents": ["start"]})
        return [_ask(server, body) for body in bodies]


def _ask_peer(setup: Setup, bodies: Sequence[Json], found: Sequence[Reply]) -> list[Reply]:
    replies = []
    with _running(ARMS["llama-server"], setup) as server:
        for body, reply in zip(bodies, found, strict=True):
            messages = [
                {"role": "system", "content": INSTRUCTIONS},
                {"role": "user", "content": passages_message(reply.passages).content},
                *body["messages"],
            ]
            own = _ask(server, body | {"messages": messages})
            replies.append(own._replace(passages=reply.passages))
    return replies


def _figures(questions: Sequence[Question], replies: Sequence[Reply]) -> dict[str, str]:
    def share(flags: Sequence[bool]) -> str:
        return f"{statistics.mean(flags):.1%}"

    def holds(text: str, question: Question) -> bool:
        return " ".join(question.answer.casefold().split()) in " ".join(text.casefold().split())

    pairs = list(zip(questions, replies, strict=True))
    prompt_tokens = sum(reply.prompt_tokens for reply in replies)
    return {
        "questions": str(len(pairs)),
        "right answers": share([holds(reply.text, question) for question, reply in pairs]),
        "answer in the passages": share(
            [any(holds(each.text, q) for each in reply.passages) for q, reply in pairs]
        ),
        "right file named first": share(
            [[each.file for each in reply.passages[:1]] == [q.file] for q, reply in pairs]
        ),
        "passages a question": f"{statistics.mean(len(each.passages) for each in replies):.2f}",
        "prompt tokens a question": f"{prompt_tokens / len(pairs):.0f}",
        "of those, cached": f"{sum(each.cached_tokens for each in replies) / prompt_tokens:.1%}",
        "seconds a question": f"{statistics.mean(each.seconds for each in replies):.2f}",
    }


@click.command()
@click.argument("languages", nargs=-1)
@click.option("--data", type=_EXISTING, required=True, help="Holds xquad.LANGUAGE.json.")
@click.option("--model", default="smollm2-1.7b", show_default=True)
@click.option("--llama-server", type=_EXISTING, help="A native build. Without it, only Reame runs.")
@click.option("--paragraphs", default=4, show_default=True, help="How many are asked about, of 80.")
@click.option("--max-tokens", default=40, show_default=True)
@click.option("--seed", default=0, help="Chooses the paragraphs, and the order of the questions.")
@click.option("--threads", type=click.IntRange(1), default=usable_cores)
def main(
    languages: tuple[str, ...],
    data: Path,
    model: str,
    llama_server: Path | None,
    paragraphs: int,
    max_tokens: int,
    seed: int,
    threads: int,
) -> None:
    """Asks every question on some paragraphs once, shuffled, in LANGUAGES or else en and es."""
    gguf = obtain(model).path
    setup = Setup(gguf, threads, llama_server)
    columns = {}
    for language in languages or ("en", "es"):
        articles = json.loads(Data(data, seed).xquad(language) or "")["data"]
        chooser = random.Random(seed)
        with tempfile.TemporaryDirectory() as directory:
            scored = write_folder(articles, folder := Path(directory, "documents"))
            chosen = chooser.sample(scored, min(paragraphs, len(scored)))
            questions = [question for each in chosen for question in each]
            chooser.shuffle(questions)
            bodies = [chat(question.text, max_tokens=max_tokens) for question in questions]
            replies = _ask_reame(setup, folder, bodies)
        columns[f"reame, {language}"] = _figures(questions, replies)
        if llama_server:
            replies = _ask_peer(setup, bodies, replies)
            columns[f"llama-server, {language}"] = _figures(questions, replies)
    names = next(iter(columns.values()))
    rows = [[name, *(column[name] for column in columns.values())] for name in names]
    click.echo(format_table([["", *columns], *rows]))


if __name__ == "__main__":
    main()
