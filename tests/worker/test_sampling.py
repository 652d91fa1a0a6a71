import numpy as np
import pytest

from reame.protocol.jobs import Sampling
from reame_workers.engine.sampling import Sampler

PROBABILITIES = np.array([0.5, 0.25, 0.15, 0.07, 0.03])
LOGITS = np.log(PROBABILITIES).astype(np.float32)
DRAWS = 4000


def frequencies(allowed=None, **settings):
    sampler = Sampler(Sampling(seed=7, **settings), [])
    draws = [sampler.sample(LOGITS.copy(), position, allowed) for position in range(DRAWS)]
    return np.bincount(draws, minlength=len(LOGITS)) / DRAWS


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, PROBABILITIES),
        ({"temperature": 0.5}, PROBABILITIES**2),
        ({"temperature": 2}, PROBABILITIES**0.5),
        ({"temperature": 0}, [1, 0, 0, 0, 0]),
        ({"temperature": 1e-30}, [1, 0, 0, 0, 0]),
        ({"top_k": 2}, [0.5, 0.25, 0, 0, 0]),
        ({"top_k": 99}, PROBABILITIES),
        ({"top_p": 0.8}, [0.5, 0.25, 0.15, 0, 0]),
        ({"top_p": 0}, [1, 0, 0, 0, 0]),
        ({"min_p": 0.1}, [0.5, 0.25, 0.15, 0.07, 0]),
        ({"logit_bias": ((0, -100), (4, np.log(10)))}, [0, 0.25, 0.15, 0.07, 0.3]),
        ({"allowed": np.array([1, 3])}, [0, 0.25, 0, 0.07, 0]),
    ],
)
def test_tokens_come_with_the_right_probabilities(settings, weights):
    expected = np.array(weights) / sum(weights)
    observed = frequencies(**settings)
    assert np.all(np.abs(observed - expected) <= 4 * np.sqrt(expected * (1 - expected) / DRAWS))


def test_top_p_reaches_past_the_likeliest_few_hundred():
    sampler = Sampler(Sampling(top_p=0.5, seed=1), [])
    logits = -np.arange(4000, dtype=np.float32) / 1e6
    assert 1500 < max(sampler.sample(logits.copy(), position) for position in range(200)) < 2000


def test_a_token_depends_on_seed_candidate_and_position_alone():
    def draws(seed, candidate=0, positions=range(30)):
        sampler = Sampler(Sampling(seed=seed), [], candidate)
        return {at: sampler.sample(np.zeros(1000, np.float32), at) for at in positions}

    assert draws(-5) == draws(-5, positions=reversed(range(30)))
    assert draws(-5) != draws(5) != draws(5, candidate=1)
    assert draws(None) != draws(None)


@pytest.mark.parametrize(
    ("settings", "prompt", "answer", "expected"),
    [
        ({"presence_penalty": 0.6}, [], [0, 0], 0),
        ({"presence_penalty": 0.8}, [], [0], 1),
        ({"presence_penalty": 2}, [0], [], 0),
        ({"frequency_penalty": 0.4}, [], [0], 0),
        ({"frequency_penalty": 0.4}, [], [0, 0], 1),
        ({"repetition_penalty": 2.5}, [0], [], 1),
    ],
)
def test_penalties(settings, prompt, answer, expected):
    sampler = Sampler(Sampling(temperature=0, **settings), prompt)
    for token in answer:
        sampler.record(token)
    assert sampler.sample(LOGITS.copy(), 0) == expected
