"""A folder as it changes, searched by its words alone, and the stage that asks for passages."""

import contextlib
import os
from types import SimpleNamespace
from unittest import mock

import pytest
import structlog
from structlog.testing import capture_logs

from reame.errors import UserError, context_exceeded, unavailable
from reame.protocol.events import Finished, Text
from reame.protocol.jobs import Constraint, Generate
from reame.protocol.prompts import ChatPrompt, Message, prompt_text
from reame_gateway.documents import folder as folder_module
from reame_gateway.documents.encoders import Encoders
from reame_gateway.documents.folder import Folder
from reame_gateway.documents.search import Documents
from reame_gateway.pipeline.document_chat import DocumentChat
from reame_gateway.pipeline.request import Request, Started, collect
from tests.support.office_files import pdf


@pytest.fixture
def documents(tmp_path):
    (tmp_path / "leave.txt").write_text("Staff have 25 days of holiday.")
    (tmp_path / "wifi.txt").write_text("The wifi password is tulip.")
    registry = mock.Mock(resolve=mock.AsyncMock(side_effect=unavailable("no_worker", "None.")))
    return Documents(Folder(tmp_path, None, None), Encoders(registry, mock.Mock(), mock.Mock()))


async def ask(documents, *texts, context=10_000, reason="stop", relayed=False, **job):
    """Returns the answer, which is the prompt itself."""

    async def echo(request):
        if len(text := prompt_text(request.job.prompt)) > context:
            raise context_exceeded(context, "")
        yield Started("model")
        yield Text(text)
        yield Finished((reason,), 1, 0, 1)

    chat = ChatPrompt(tuple(Message("user", text) for text in texts))
    request = Request(Generate(chat, **job), relayed=relayed)
    return (await collect(DocumentChat(documents)(request, echo))).texts[0].text


async def test_without_the_encoders_words_still_find_the_file(documents):
    assert (await ask(documents, "The wifi password?")).endswith("\n\nSources: wifi.txt")
    assert (await ask(documents, "Quokka jazz?")).endswith("\n\nSources: none of the files")
    assert (await ask(documents, "The wifi password?", "Why?")).endswith("Sources: wifi.txt")


async def test_json_tool_calls_and_reames_own_requests_get_no_line_of_sources(documents):
    for options in ({"constraint": Constraint("regex", ".*")}, {"reason": "tool_calls"}):
        answer = await ask(documents, "The wifi password?", **options)
        assert "tulip" in answer and "Sources" not in answer
    assert "tulip" not in await ask(documents, "The wifi password?", relayed=True)


async def test_earlier_passages_give_way_when_the_context_is_full(documents):
    questions = "Days of holiday?", "The wifi password?"
    whole = await ask(documents, *questions)
    short = await ask(documents, *questions, context=whole.index("\n\nSources") - 1)
    assert "25 days" in whole and "25 days" not in short and "tulip" in short


async def test_what_cannot_be_read_is_named_once_and_skipped(documents, tmp_path, monkeypatch):
    (tmp_path / "cut.pdf").write_bytes(b"%PDF-1.4 and no more")
    (tmp_path / "old.doc").write_text("?")
    (tmp_path / "gone.txt").symlink_to("nowhere")
    (tmp_path / ".hidden.txt").write_text("The wifi password is secret.")
    (tmp_path / "zoo.txt").write_text("Too much. " * 8)
    os.mkfifo(tmp_path / "pipe.md")
    monkeypatch.setattr(folder_module, "_MAX_CHARACTERS", 100)
    with capture_logs() as logs:
        # Another test may have configured the log, which fixes the loggers that were then used.
        monkeypatch.setattr(folder_module, "log", structlog.get_logger())
        answers = [await ask(documents, "The wifi password?") for _ in range(2)]
    named = [log["event"].split()[1].strip(":") for log in logs if "skipped" in log["event"]]
    assert sorted(named) == ["cut.pdf", "gone.txt", "old.doc", "pipe.md", "zoo.txt"]
    assert all("tulip" in answer and "secret" not in answer for answer in answers)


async def test_a_folder_may_become_empty_but_not_start_so(documents, tmp_path):
    await documents.check()
    await documents.update()
    for file in tmp_path.glob("*.txt"):
        file.unlink()
    assert (await ask(documents, "The wifi password?")).endswith("none of the files")
    with pytest.raises(UserError, match="has no text"):
        await documents.check()


async def test_a_pdf_is_parsed_once_across_starts(tmp_path, monkeypatch):
    stored = {}
    client = mock.AsyncMock()
    client.get.side_effect = stored.get
    client.set.side_effect = lambda key, value, ex: stored.update({key: value})
    arca = SimpleNamespace(use=lambda: contextlib.nullcontext(client))
    (tmp_path / "a.pdf").write_bytes(pdf([(50, 700, "Leave is 25 days.")]))
    first = await Folder(tmp_path, arca, 60).passages()
    monkeypatch.setattr(folder_module, "read_paragraphs", None)
    assert first and await Folder(tmp_path, arca, 60).passages() == first
