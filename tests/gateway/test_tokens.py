"""/tokenize and /detokenize, against the model's own tokenizer."""

import pytest
from tokenizers import Tokenizer

from tests.support.servers import chat_body

TEXT = "Perché 東京? 😀 x=1<|im_end|>"


def test_text_has_the_published_tokens_and_comes_back_whole(api, smollm_folder):
    ids = Tokenizer.from_file(str(smollm_folder / "tokenizer.json")).compile().encode(TEXT).ids
    for field in ("content", "prompt"):
        reply = api.send("/tokenize", {field: TEXT}).json
        assert reply == {"tokens": ids, "count": len(ids), "max_model_len": 2048}
    assert api.send("/detokenize", {"tokens": ids}).json == {"content": TEXT, "prompt": TEXT}
    literal = api.send("/tokenize", {"content": TEXT, "parse_special": False}).json
    assert ids[-1] not in literal["tokens"]


def test_a_piece_that_is_part_of_a_character_comes_as_bytes(api):
    tokens = api.send("/tokenize", {"content": TEXT, "with_pieces": True}).json["tokens"]
    pieces = [token["piece"] for token in tokens]
    assert any(isinstance(piece, list) for piece in pieces)
    data = [bytes(piece) if isinstance(piece, list) else piece.encode() for piece in pieces]
    assert b"".join(data) == TEXT.encode()


def test_a_chat_has_the_tokens_that_its_answer_reports(api):
    schema = {"type": "object", "properties": {"city": {"type": "string", "description": "Where"}}}
    form = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema}}
    body = chat_body("Count me.", response_format=form, max_tokens=1)
    used = api.send("/v1/chat/completions", body).json["usage"]["prompt_tokens"]
    assert api.send("/tokenize", body).json["count"] == used


def test_a_chat_may_be_longer_than_the_context(api):
    assert api.send("/tokenize", chat_body("word " * 3000)).json["count"] > 3000


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/tokenize", {}, "Give one of"),
        ("/tokenize", {"content": "a", "prompt": "b"}, "Give one of"),
        ("/tokenize", {"content": "a" * 1_000_001}, "at most 1,000,000"),
        ("/detokenize", {"tokens": [49152]}, "run from 0 to 49151"),
        ("/detokenize", {"tokens": [-1]}, "tokens"),
    ],
)
def test_bad_input_is_named(api, path, body, words):
    reply = api.send(path, body)
    assert reply.status == 400 and words in reply.json["error"]["message"]
