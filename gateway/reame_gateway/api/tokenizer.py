"""Has a worker tokenize a prompt, for any dialect."""

from reame.errors import bad_request
from reame.protocol.events import Tokenized
from reame.protocol.heartbeats import ModelCard
from reame.protocol.jobs import Generate, Tokenize
from reame.protocol.prompts import TokenPrompt, prompt_text
from reame_gateway.api.exchange import in_time
from reame_gateway.routing.registry import Registry
from reame_gateway.routing.short_jobs import ShortJobs

# In characters or token ids. It keeps the worker's reply within the size of one event.
_LONGEST_PROMPT = 1_000_000


class Tokenizer:
    def __init__(self, jobs: ShortJobs, registry: Registry, timeout_s: float) -> None:
        self._jobs = jobs
        self._registry = registry
        self._timeout_s = timeout_s

    async def tokenize(self, model: str | None, job: Tokenize) -> tuple[Tokenized, ModelCard]:
        prompt = job.job.prompt
        size = len(prompt.ids if isinstance(prompt, TokenPrompt) else prompt_text(prompt))
        if size > _LONGEST_PROMPT:
            message = f"Reame tokenizes at most {_LONGEST_PROMPT:,} characters or ids: split them."
            raise bad_request(message)
        name = await self._registry.resolve(model)
        async with in_time(self._timeout_s):
            worker, tokenized = await self._jobs.run(name, job, Tokenized)
        return tokenized, worker.model

    async def count(self, model: str | None, job: Generate) -> int:
        """The prompt tokens that the job's answer would report."""
        tokenized, _ = await self.tokenize(model, Tokenize(job))
        return len(tokenized.ids)
