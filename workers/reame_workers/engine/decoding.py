"""How a sequence's tokens are chosen and reported, whichever kind of job it serves."""

from typing import NamedTuple

from reame.protocol.jobs import Generate, Prefill, Sampling, Score, TextJob


class Decoding(NamedTuple):
    sampling: Sampling = Sampling()
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    choices: int = 1
    candidates: int = 1
    logprobs: int | None = None
    streamed: bool = False

    @classmethod
    def of(cls, job: TextJob) -> "Decoding":
        match job:
            case Generate():
                return cls(
                    job.sampling,
                    job.max_tokens,
                    job.stop,
                    job.choices,
                    job.candidates,
                    job.logprobs,
                    job.streamed,
                )
            case Score():
                return cls(Sampling(temperature=0), logprobs=0)
            case Prefill():
                return cls()
