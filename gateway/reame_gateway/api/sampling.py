"""Spells a request's sampling in one way, so that requests with one answer have one cache key."""

from collections.abc import Iterable
from typing import Any

from reame.protocol.jobs import Sampling

_IGNORED_WHEN_GREEDY = ("top_p", "top_k", "min_p", "seed")


def sampling_of(*, voting: bool = False, **given: Any) -> Sampling:
    """Takes the fields of Sampling, with None for those that the request left out."""
    fields = {name: value for name, value in given.items() if value is not None}
    if fields.get("top_k", 1) < 1:
        del fields["top_k"]
    # A vote's other candidates are sampled, whatever the temperature.
    if fields.get("temperature") == 0 and not voting:
        fields = {name: value for name, value in fields.items() if name not in _IGNORED_WHEN_GREEDY}
    return Sampling(**fields)


def stops_of(given: str | Iterable[str] | None) -> tuple[str, ...]:
    stops = [given] if isinstance(given, str) else given or []
    return tuple(sorted(set(filter(None, stops))))


def thinks_at(effort: str) -> bool:
    """Whether a reasoning effort, in OpenAI's words, leaves thinking on."""
    return effort not in ("none", "minimal")
