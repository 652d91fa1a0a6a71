"""The prefix cache and drafts on llama.cpp: the real 135M model, and tiny ones of other kinds."""

import json
import re

import numpy as np
import pytest

from reame.errors import UserError
from reame.protocol.jobs import Constraint
from reame.protocol.prompts import Message
from reame_workers.backends.llama.loading import load_llama
from reame_workers.backends.protocol import Span
from reame_workers.drafting.draft_model import DraftModel, check_vocabulary
from reame_workers.prefix.block_file import decode_block, encode_block
from tests.support.rig import Rig, configured, plain_rig
from tests.support.servers import DOCUMENT
from tests.support.tiny_architectures import ARCHITECTURES
from tests.support.tiny_models import write_gguf_model

# llama.cpp's logits for one token differ by up to about half of this between batch shapes.
NEAR_TIE = 1.0


def load(path, **memory):
    return load_llama(path, configured(memory={"kv_mb": 48, **memory}), 2)


def assert_differs_at_most_on_a_near_tie(plain, run, prompt, **fields):
    expected = plain.ask(prompt, len(run.answer), logprobs=5, **fields)
    positions = [each for event in expected.events[:-1] for each in event.logprobs]
    for ours, theirs, position in zip(run.answer, expected.answer, positions, strict=False):
        if ours != theirs:
            rivals = {rival.piece: rival.logprob for rival in position.likeliest}
            assert position.logprob - rivals[plain.worker._tokenizer.piece(ours)] < NEAR_TIE
            return


@pytest.mark.parametrize("kv_type", ["f16", "q8_0"])
def test_restored_kv_gives_the_very_logits_that_computed_kv_gives(smollm, kv_type):
    (writer, tokenizer), (reader, _) = (load(smollm, kv_cache_type=kv_type) for _ in range(2))
    tokens = tokenizer.encode(DOCUMENT, parse_control=False)
    writer.run([Span(0, tokens[:128], [])])
    for start in range(0, 128, 32):
        stored = encode_block(bytes(32), writer.export(0, start, start + 32), compress=True)
        assert reader.attach(3, start + 32, decode_block(bytes(32), stored))
    computed = writer.run([Span(0, tokens[128:133], range(5))])
    assert np.array_equal(reader.run([Span(3, tokens[128:133], range(5))]), computed)


def test_kv_that_does_not_fit_its_place_is_refused(smollm):
    backend, _ = load(smollm)
    backend.run([Span(0, range(100, 164), [])])
    payload, free = backend.export(0, 32, 64), backend.free_cells
    assert not backend.attach(1, 32, payload)
    assert not backend.attach(1, 32, backend.export(0, 0, 32)[:-1])
    assert backend.free_cells == free


def test_the_ledger_agrees_with_llama_cpp_to_the_last_cell(tmp_path):
    backend, _ = load(write_gguf_model(tmp_path / "m.gguf", "llama"), kv_mb=1)
    backend.run([Span(0, [9] * 100, [])])
    backend.fork(0, 1, 60)
    backend.truncate(0, 10)
    while backend.free_cells:
        backend.run([Span(2, [9] * min(128, backend.free_cells), [])])
    backend._cells._free.append(0)
    with pytest.raises(RuntimeError, match="status 1"):
        backend.run([Span(3, [9], [])])


def test_a_warm_answer_differs_from_a_cold_one_at_most_on_a_near_tie(smollm):
    def chat(question):
        return (Message("system", DOCUMENT), Message("user", question))

    plain, rig = plain_rig(*load(smollm)), Rig(*load(smollm))
    rig.ask(chat("Hello"))
    for warm, question in [
        (rig, "What is in crate 3?"),
        (Rig(*load(smollm)), "Describe the crates."),
    ]:
        run = warm.ask(chat(question), 24)
        assert run.end.cached_tokens > 350
        assert_differs_at_most_on_a_near_tie(plain, run, chat(question))


def test_a_drafted_answer_differs_from_a_plain_one_at_most_on_a_near_tie(smollm):
    plain, rig = plain_rig(*load(smollm)), Rig(*load(smollm))
    prompt = (Message("user", "Why is the sea salty?"),)
    for _ in range(3):
        assert_differs_at_most_on_a_near_tie(plain, rig.ask(prompt, 40), prompt)
    assert rig.worker.stats().drafts["corpus"].accepted > 10


def test_a_draft_model_drafts_and_another_vocabulary_is_refused(smollm, tmp_path):
    draft, draft_tokenizer = load(smollm)
    off = {"corpus": False, "lookup": False, "forms": False}
    rig = Rig(*load(smollm), draft_model=DraftModel(draft, draft_tokenizer.size), speculative=off)
    rig.ask("Once upon a time", 30)
    assert rig.drafts("accepted") >= 20
    with pytest.raises(UserError, match="vocabulary"):
        check_vocabulary(load(write_gguf_model(tmp_path / "m.gguf", "llama"))[1], draft_tokenizer)


def test_a_decided_ending_takes_no_step(smollm):
    rig = Rig(*load(smollm))
    queue = {
        "type": "string",
        "enum": ["billing_and_payment_disputes", "shipping_and_late_parcels"],
    }
    schema = {
        "type": "object",
        "properties": {"queue": queue},
        "required": ["queue"],
        "additionalProperties": False,
    }
    run = rig.ask(
        "My parcel is late.", 50, constraint=Constraint("json_schema", json.dumps(schema))
    )
    assert json.loads(run.text)["queue"] in queue["enum"]
    assert rig.counters.steps <= 2 and run.end.completion_tokens >= 10


def test_constraints_hold_on_a_sentencepiece_vocabulary(tmp_path):
    rig = Rig(*load(write_gguf_model(tmp_path / "m.gguf", "llama")))
    pattern = "the [a-z]{3}, a [0-9]{2}é"
    assert re.fullmatch(pattern, rig.ask("x", 50, constraint=Constraint("regex", pattern)).text)
    assert rig.counters.forced_tokens


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_kind_of_model_reuses_a_prompt_and_answers_the_same(tmp_path, architecture):
    path = write_gguf_model(tmp_path / "m.gguf", architecture)

    def chat(question):
        return (Message("system", "the price list " * 12), Message("user", question))

    def logprobs(run):
        return [each.logprob for event in run.events[:-1] for each in event.logprobs]

    plain, rig = plain_rig(*load(path)), Rig(*load(path))
    together = {
        question: rig.submit(chat(question), logprobs=0) for question in ("who", "when", "if")
    }
    rig.finish()
    later = {
        "so": rig.ask(chat("so"), logprobs=0),
        "and": Rig(*load(path)).ask(chat("and"), logprobs=0),
    }
    for question, run in (together | later).items():
        expected = plain.ask(chat(question), logprobs=0)
        assert run.answer == expected.answer
        assert logprobs(run) == pytest.approx(logprobs(expected), abs=0.02)
        assert run.end.cached_tokens > 130 or question == "who"
    assert bool(rig.worker.stats().limitations) == (
        architecture in ("gemma3", "lfm2", "mamba", "qwen35")
    )


def test_a_sliding_window_is_not_cut_back_to_cells_that_it_has_lost(tmp_path):
    path = write_gguf_model(tmp_path / "m.gguf", "gemma3")
    backend, _ = load(path)
    backend.run([Span(0, range(10, 110), [])])
    assert backend.attach(1, 100, backend.export(0, 0, 100))
    assert (
        backend.can_rewind(0, 50) and backend.can_rewind(1, 100) and not backend.can_rewind(1, 50)
    )


def test_a_very_long_run_is_tokenized_in_parts_and_loses_nothing(smollm):
    tokenizer, text = load(smollm)[1], "Read: " + "ACGT" * 3000 + " " * 5000 + "=" * 5000
    tokens = tokenizer.encode(text, parse_control=False)
    assert b"".join(map(tokenizer.piece, tokens)).decode() == text
