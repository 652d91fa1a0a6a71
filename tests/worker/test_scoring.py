"""A scored continuation: the model's logprobs of a given text."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reame_workers.engine.logprobs import log_softmax
from tests.support.rig import Rig
from tests.support.scripted import ByteTokenizer, ScriptedBackend


def counting(tokens, _state):
    """Logits that depend on every token before them, and that a test can work out too."""
    return np.random.default_rng(tokens).normal(size=ByteTokenizer.size).astype(np.float32)


def logprobs_of(prompt, text):
    before, tokens = list(prompt.encode()), list(text.encode())
    return [log_softmax(counting(before + tokens[:n], 0))[t] for n, t in enumerate(tokens)]


TEXTS = st.lists(st.sampled_from(["ab", "é", "</s>", " "]), min_size=1, max_size=12).map("".join)


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=5), st.booleans(), st.booleans())
def test_each_token_is_scored_whatever_is_cached_batched_or_preempted(pairs, rewindable, tight):
    rig = Rig(ScriptedBackend(counting, rewindable=rewindable, cells=128 if tight else 4096))
    for _ in range(2):
        runs = [rig.submit(prompt, literal=True, continuation=text) for prompt, text in pairs]
        rig.finish()
        for run, (prompt, text) in zip(runs, pairs, strict=True):
            scored = [each.logprob for each in run.whole().logprobs]
            assert run.text == text and scored == pytest.approx(logprobs_of(prompt, text))


def test_it_is_read_like_a_prompt_and_adds_nothing_to_the_archive():
    rig = Rig()
    rig.backend.batches.clear()
    rig.ask("Fact:", continuation="How much is it to trim a beard?")
    assert len(rig.backend.batches) == 2
    assert rig.drafts("proposed") == rig.worker.stats().gauges.archive_tokens == 0
