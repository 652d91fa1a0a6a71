"""How often the semantic cache hits, and how often wrongly."""

import itertools

import numpy as np

from bench.parts.embedding import embed, rerank
from bench.parts.setting import Setting
from reame.text.terminal import format_table
from reame_gateway.pipeline.semantic_cache import (
    NEGATED_TEXTS,
    RERANKED_QUESTIONS,
    differ_in_negation,
    differ_in_particulars,
    differ_in_topic,
)

_MESSAGES, _THRESHOLDS = 1000, (0.8, 0.85, 0.9, 0.93, 0.95, 0.97)


def hits(setting: Setting) -> str:
    """Each message looks among those before it. A hit from another queue is false."""
    texts, queues = zip(*setting.data.tickets()[:_MESSAGES], strict=True)
    vectors, found = embed(texts), []
    examples = [vector.tobytes() for vector in embed(NEGATED_TEXTS)]
    for number in range(1, len(texts)):
        scores = vectors[:number] @ vectors[number]
        near = (n for n in np.argsort(-scores) if scores[n] >= _THRESHOLDS[0])
        alike = (n for n in near if not differ_in_particulars(texts[number], texts[n]))
        for best in itertools.islice(alike, RERANKED_QUESTIONS):
            pair = texts[number], texts[best]
            if not (
                differ_in_negation(vectors[number].tobytes(), vectors[best].tobytes(), examples)
                or differ_in_topic([rerank(each, pair).tolist() for each in pair])
            ):
                found.append((scores[best], queues[best] != queues[number]))
                break
    rows = [["threshold", f"hits of {len(texts)}", "false hits"]]
    for threshold in _THRESHOLDS:
        wrong = [is_false for score, is_false in found if score >= threshold]
        rows.append([str(threshold), str(len(wrong)), str(sum(wrong))])
    return format_table(rows)
