"""Caching, batching and speculation never change a bit, and so never an answer."""

import functools
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reame.protocol.jobs import Constraint, Sampling
from reame.protocol.prompts import Message
from reame_workers.backends.nucleo.binding import kernel_families
from reame_workers.backends.protocol import Span
from tests.support.quantized_models import nucleo, write_quantized, write_tiny_nuc
from tests.support.rig import Rig, plain_rig
from tests.support.servers import DOCUMENT, serving

SLOTS = 4
ACTIONS = st.lists(
    st.tuples(
        st.sampled_from(["run", "run", "run", "fork", "cut", "restore"]),
        st.permutations(range(SLOTS)),
        st.lists(st.integers(1, 40), min_size=1, max_size=SLOTS),
        st.integers(0, 2**16),
    ),
    min_size=4,
    max_size=14,
)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    shape = {"num_attention_heads": 8, "num_key_value_heads": 2}
    return write_quantized(tmp_path_factory.mktemp("model"), "qwen3", "Q4_K_M", **shape)[2]


@pytest.fixture(scope="module")
def engines(small):
    return functools.cache(lambda threads, kernels: nucleo(small, threads, kernels)[0])


@pytest.fixture(scope="module")
def tiny_engines(tmp_path_factory):
    @functools.cache
    def engines(architecture, kv_type):
        _, nuc = write_tiny_nuc(tmp_path_factory.mktemp(architecture), architecture)
        return [nucleo(nuc, threads, kv_type=kv_type)[0] for threads in (3, 1)]

    return engines


@pytest.mark.parametrize("kernels", kernel_families())
@settings(max_examples=25)
@given(actions=ACTIONS, threads=st.sampled_from([2, 3, 7]))
def test_a_tokens_logits_depend_on_the_tokens_before_it_alone(engines, kernels, actions, threads):
    actions = actions[:5] if kernels == "reference" else actions
    play(actions, engines(threads, kernels), engines(1, kernels))


@pytest.mark.parametrize(
    ("architecture", "kv_type"),
    [("gemma3", "f16"), ("gemma3", "q8_0"), ("lfm2", "q8_0"), ("qwen3moe", "f16")],
)
@settings(max_examples=12)
@given(actions=ACTIONS)
def test_the_same_holds_for_every_part(tiny_engines, architecture, kv_type, actions):
    play(actions, *tiny_engines(architecture, kv_type))


def play(actions, backend, alone):
    """Runs, forks, cuts and restores sequences, and compares their logits with fresh ones."""
    texts = [[] for _ in range(SLOTS)]
    for slot in range(SLOTS):
        backend.truncate(slot, 0)
    assert backend.free_cells == backend.traits.pool_cells
    for action, (first, second, *others), sizes, seed in actions:
        random, cut = np.random.default_rng(seed), seed % (len(texts[first]) + 1)
        if action == "cut":
            backend.truncate(first, cut)
            del texts[first][cut:]
        elif action != "run":
            backend.truncate(second, 0)
            backend.fork(first, second, cut)
            texts[second] = texts[first][: cut if action == "fork" else None]
            if len(texts[second]) > cut:
                payload = backend.export(first, cut, len(texts[first]))
                assert backend.attach(second, len(texts[first]), payload)
        else:
            spans = []
            for slot, size in zip((first, second, *others), sizes, strict=False):
                tokens = random.integers(270, size=min(size, 64 // len(sizes))).tolist()
                spans.append(Span(slot, tokens, sorted({seed % len(tokens), len(tokens) - 1})))
            found = iter(backend.run(spans))
            for slot, tokens, outputs, _ in spans:
                for index in outputs:
                    assert np.array_equal(
                        next(found), afresh(alone, texts[slot] + tokens[: index + 1])
                    )
                texts[slot] += tokens


def afresh(backend, tokens):
    backend.truncate(0, 0)
    for start in range(0, len(tokens) - 1, 50):
        backend.run([Span(0, tokens[:-1][start : start + 50], [])])
    return backend.run([Span(0, tokens[-1:], [0])])[0]


def test_only_the_wanted_logits_are_computed_and_they_are_the_same(small):
    backend, wanted = nucleo(small)[0], np.array([3, 200, 271])
    some = backend.run([Span(0, [5, 6], [1], wanted)]).copy()
    every = backend.run([Span(1, [5, 6], [1])])
    assert np.array_equal(some[0, wanted], every[0, wanted]) and not some[0, 32:192].any()


def test_forks_share_pages_and_a_batch_outside_the_limits_never_reaches_c(small):
    backend = nucleo(small)[0]
    backend.run([Span(0, [1] * 64, [])])
    free = backend.free_cells
    backend.fork(0, 1, 64)
    backend.fork(0, 2, 40)
    assert (backend.free_cells, backend.exclusive_cells(1)) == (free, 0)
    assert not backend.attach(1, 96, backend.export(0, 0, 32)[:-2])
    for span in (Span(3, [272], []), Span(3, [-1], []), Span(3, [1], [1]), Span(3, [1] * 65, [])):
        with pytest.raises(ValueError, match="limits"):
            backend.run([span])


def test_a_pool_that_just_holds_the_context_serves_everyone_to_its_end(small):
    def rig(make):
        return make(*nucleo(small, kv_mb=1, server={"parallel": 5}))

    crowded, endless = rig(Rig), Sampling(temperature=1, seed=1, logit_bias=((258, -100),))
    prompts = [f"{'shared ' * 9}{n}" for n in range(6)]
    runs = [crowded.submit(prompt, None, endless) for prompt in prompts]
    crowded.finish()
    assert crowded.counters.preemptions
    for prompt, run in zip(prompts, runs, strict=True):
        assert run.end.prompt_tokens + run.end.completion_tokens == 512
        assert run.answer == rig(plain_rig).ask(prompt, None, endless).answer


@pytest.mark.parametrize("architecture", ["gemma3", "lfm2", "olmoe"])
def test_drafts_forced_tokens_and_the_disk_change_no_answer(tmp_path, architecture):
    _, nuc = write_tiny_nuc(tmp_path, architecture)
    pattern = Constraint("regex", "the [a-z]{3}, a [a-z]{9} and a [a-z]{4}")

    def answers(rig):
        prompts = [f"{'the price list ' * 12}{question}" for question in ("who", "when")]
        runs = [rig.submit(prompts[0], 40), rig.submit(prompts[1], 60, constraint=pattern)]
        rig.finish()
        return [run.answer for run in runs]

    expected = answers(plain_rig(*nucleo(nuc, 1, kv_type="q8_0")))
    warm = Rig(*nucleo(nuc, kv_type="q8_0"))
    assert answers(warm) == answers(warm) == expected
    assert warm.drafts("accepted") > 20 and warm.counters.forced_tokens
    restarted = Rig(*nucleo(nuc, 3, kv_type="q8_0"))
    assert answers(restarted) == expected
    assert restarted.counters.disk_hit_tokens > 100 and not restarted.worker.stats().limitations


def test_the_real_model_answers_the_same_with_every_mechanism_on(smollm_nuc):
    crate = {
        "type": "object",
        "properties": {"size": {"enum": ["small", "large"]}, "note": {"type": "string"}},
    }
    jobs = [
        ("Repeat the first three sentences.", {}),
        ("Invent a name.", {"sampling": Sampling(temperature=1, seed=3), "logprobs": 2}),
        ("Crate 4, as JSON.", {"constraint": Constraint("json_schema", json.dumps(crate))}),
    ]

    def submit(rig):
        runs = [
            rig.submit((Message("system", DOCUMENT[:500]), Message("user", q)), 30, **f)
            for q, f in jobs
        ]
        rig.finish()
        return [run.whole() for run in runs]

    one_by_one = nucleo(smollm_nuc, 1, server={"parallel": 1})
    expected = submit(plain_rig(*one_by_one))
    warm = Rig(*nucleo(smollm_nuc))
    assert submit(warm) == submit(warm) == expected
    restarted = Rig(*nucleo(smollm_nuc, 3))
    assert submit(restarted) == expected
    assert warm.drafts("accepted") > 20 and restarted.counters.disk_hit_tokens


def test_a_server_gives_crowded_requests_the_logprobs_that_they_get_alone(smollm_nuc, home):
    def ask(number):
        fields = {"logprobs": True, "max_tokens": 12, "temperature": 0.8, "seed": number}
        reply = api.chat(f"Crate {number}?", DOCUMENT, {"Cache-Control": "no-cache"}, **fields)
        return reply.json["choices"]

    with serving(smollm_nuc, home, logging_level="info") as api, ThreadPoolExecutor(6) as clients:
        assert list(clients.map(ask, range(6))) == list(map(ask, range(6)))
        assert '"why": "it is a .nuc file"' in api.process.log.read_text()
