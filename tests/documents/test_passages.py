"""From a file's bytes to passages, and from passages to a prompt."""

import itertools

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reame.protocol.prompts import ChatPrompt, Message, prompt_text
from reame_gateway.documents.passages import Passage, split_passages
from reame_gateway.documents.prompts import questions_with_passages, sources_line, with_passages
from reame_gateway.documents.reading import read_paragraphs
from tests.support.office_files import docx, paragraph, pdf, xlsx

ROW = "Item: Chair; Price: 45"


def workbook():
    book = openpyxl.Workbook()
    for row in (["Item", "Price"], ["Chair", 45]):
        book.active.append(row)
    return xlsx(book)


def passages(suffix, content):
    data = content.encode() if isinstance(content, str) else content
    return split_passages(f"a{suffix}", read_paragraphs(suffix, data))


@pytest.mark.parametrize(
    ("suffix", "content", "heading", "text"),
    [
        (".txt", "Café opens at 9.\r\n".encode("utf-16"), "", "Café opens at 9."),
        (".md", "# A\n## B\n## C\nRun `x`:\n```\n# not\n```", "A > C", "Run `x`:\n```\n# not\n```"),
        (".md", "| Item | Price |\n|---|---|\n| Chair | 45 |", "", ROW),
        (".html", "<h1>A</h1><script>x</script><p>Run <code>x</code> now.</p>", "A", "Run x now."),
        (".csv", "Item;Price\nChair;45\n", "", ROW),
        (".xlsx", workbook(), "", ROW),
        (
            ".docx",
            docx(paragraph("Leave", "Heading1") + paragraph("25 days.")),
            "Leave",
            "25 days.",
        ),
        (".pdf", pdf([(50, 700, "Leave is 25 days.")]), "", "Leave is 25 days."),
    ],
    ids=range(8),
)
def test_every_kind_of_file_keeps_its_words(suffix, content, heading, text):
    assert [(each.heading, each.text) for each in passages(suffix, content)] == [(heading, text)]


@given(
    st.lists(st.sampled_from(["Word ", "end. ", "\n", "\n\n", "語。" * 90, "x" * 900]), max_size=60)
)
def test_no_text_is_lost_and_no_passage_is_long(parts):
    found = passages(".txt", text := "".join(parts))
    assert "".join("".join(each.text for each in found).split()) == "".join(text.split())
    assert all(0 < len(each.text.encode()) <= 2000 and each.sentences for each in found)


def test_an_edit_changes_only_its_own_passage():
    texts = [f"Crate {n} holds many jars of honey. " * 15 for n in range(4)]
    before = passages(".txt", "\n\n".join(texts))
    texts[1] += "It leaks."
    after = passages(".txt", "\n\n".join(texts))
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, True, True]


def passage(file, number=0):
    return Passage(file, number, "", f"Text {number} of {file}.", ())


def test_the_same_passages_make_the_same_prompt_whatever_their_rank():
    found, chat = [passage("b"), passage("a", 1), passage("a")], [Message("user", "Why?")]
    assert len({with_passages(chat, {0: each}) for each in itertools.permutations(found)}) == 1
    assert sources_line(found) == "\n\nSources: b, a"


def test_each_turn_of_a_chat_extends_the_last_prompt_until_old_passages_go_together():
    chat, last, extended = [], "", []
    for turn in range(9):
        chat.append(Message("user", f"Question {turn}"))
        found = {at: [passage("a", at), passage("b")] for at in questions_with_passages(chat)}
        prompt = prompt_text(ChatPrompt(with_passages(chat, found)))
        assert prompt.count("of b.") == 1 and "Sources" not in prompt
        extended.append(prompt.startswith(last))
        chat.append(Message("assistant", f"Answer {turn}{sources_line([passage('a')])}"))
        last = f"{prompt}assistant\0Answer {turn}\0"
    assert [turn for turn, kept in enumerate(extended) if not kept] == [4, 8]
