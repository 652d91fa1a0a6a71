"""Runs a job as one sequence for each candidate, and merges their events into one stream."""

import functools
from collections.abc import Callable

import msgspec

from reame.protocol.events import Event, Failed, Finished, Text, Vote, join_texts
from reame_workers.backends.protocol import Tokenizer
from reame_workers.engine import conclave
from reame_workers.engine.decoding import Decoding
from reame_workers.engine.sequence import PreparedJob, Sequence


class Request:
    """Only `first_sequence` is submitted. The engine clones the others once the prompt is read.

    After that, the request belongs to the model's thread, but any thread may call `cancel`.
    """

    def __init__(
        self, prepared: PreparedJob, tokenizer: Tokenizer, listener: Callable[[Event], None]
    ) -> None:
        decoding = self._decoding = Decoding.of(prepared.job)
        self._listener = listener
        self.loosened = prepared.grammar.compiled.loosened if prepared.grammar else ()
        self._voting = decoding.candidates > decoding.choices
        self._sequences = [
            Sequence(
                prepared,
                tokenizer,
                functools.partial(self._on_event, candidate),
                candidate,
                conclave.sampling_for(decoding.sampling, candidate)
                if self._voting
                else decoding.sampling,
            )
            for candidate in range(decoding.candidates)
        ]
        self.first_sequence, *self.first_sequence.clones = self._sequences
        self._texts: list[list[Text]] = [[] for _ in self._sequences]
        self._ends: dict[int, Finished] = {}
        self._ballots: list[conclave.Ballot] = []
        self._decided_at: int | None = None
        self._failed = False

    def cancel(self) -> None:
        for sequence in self._sequences:
            sequence.cancelled = True

    def _on_event(self, candidate: int, event: Event) -> None:
        match event:
            case _ if self._failed:
                pass
            case Text() if self._voting:
                self._texts[candidate].append(event)
            case Text():
                self._listener(msgspec.structs.replace(event, choice=candidate))
            case Finished():
                self._ends[candidate] = event
                if self._voting:
                    self._count(candidate, event)
                if len(self._ends) == len(self._sequences):
                    self._finish()
            case Failed():
                self._failed = True
                self.cancel()
                self._listener(event)

    def _count(self, candidate: int, end: Finished) -> None:
        whole = end.reasons != ("length",)
        at_its_limit = end.completion_tokens == self._decoding.max_tokens
        if not (whole or at_its_limit or self._sequences[candidate].closed_early):
            return  # It was stopped early because the vote was decided, so it has no ballot.
        answer = join_texts(self._texts[candidate])
        if ballot := conclave.make_ballot(candidate, end.completion_tokens, answer, whole=whole):
            self._ballots.append(ballot)
        if self._decoding.choices == 1:
            self._decided_at = conclave.decided_at(self._ballots, len(self._sequences))
        if self._decided_at is not None:
            for sequence in self._sequences:
                # A slower candidate may still end with fewer tokens than the deciding answer and be
                # counted, so it runs up to that length.
                sequence.shorten(self._decided_at if sequence.lease else 0)

    def _finish(self) -> None:
        chosen, vote = list(range(self._decoding.choices)), None
        if self._voting:
            longest = self._decided_at
            counted = [each for each in self._ballots if longest is None or each.tokens <= longest]
            ranking, votes = conclave.elect(counted, len(self._sequences))
            chosen, vote = ranking[: self._decoding.choices], Vote(votes, len(self._sequences))
            for choice, candidate in enumerate(chosen):
                answer = join_texts(self._texts[candidate])
                self._listener(msgspec.structs.replace(answer, choice=choice))
        ends = self._ends
        self._listener(
            msgspec.structs.replace(
                ends[0],
                reasons=tuple(ends[candidate].reasons[0] for candidate in chosen),
                completion_tokens=sum(end.completion_tokens for end in ends.values()),
                reasoning_tokens=sum(end.reasoning_tokens for end in ends.values()),
                cut_by_context=any(end.cut_by_context for end in ends.values()),
                vote=vote,
                matched_stop=ends[chosen[0]].matched_stop,
            )
        )
