"""The gateway's view of the workers, kept fresh from their heartbeats."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterable

import structlog

from reame.config.settings import Config
from reame.errors import Problem, RequestError, unavailable
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import WORKERS
from reame.fleet.presence import read_roster
from reame.protocol.heartbeats import HEARTBEAT_TTL_S, Heartbeat, ModelKind
from reame.protocol.wire import PROTOCOL_VERSION
from reame_gateway.routing.departures import Departures
from reame_gateway.routing.model_host import ModelHost, ServedModel

log = structlog.get_logger()

DEFAULT_MODEL = "reame"
# Ollama's clients add it to a name, and some then use that name on OpenAI's routes.
DEFAULT_TAG = ":latest"
_UNNAMED = (None, "", DEFAULT_MODEL)

_POLL_INTERVAL_S = 0.5
# A request for a model that is not known looks again, but not more often than this.
_FRESH_S = 0.02
# How long a worker that failed is passed over, while others can take its work.
_SUSPICION_S = 5.0
# A model without workers may only be restarting. For this long it gets 503 and not 404, and stays
# the default if it was.
_RESTART_S = 120.0
_OTHER_PROTOCOL = (
    f"A worker is not used, because this gateway speaks only protocol {PROTOCOL_VERSION}: "
    "run the same release of Reame on both."
)


class Registry:
    def __init__(
        self, arca: ArcaLink, group: str, config: Config, host: ModelHost | None = None
    ) -> None:
        self._arca = arca
        self._group = group
        self._default_model = config.server.model_id
        # The bigger model is for escalation, even if its worker was the first to start.
        self._escalation_model = None if config.escalation.endpoint else config.escalation.model_id
        self._usual_encoder = config.concierge.default_model
        self._host = host
        if host:
            host.on_unload(self._forget)
        # The last workers of each model that was unloaded.
        self._unloaded: dict[str, set[str]] = {}
        self._known: dict[str, Heartbeat] = {}
        self._missing_since: dict[str, float] = {}
        self._failed_at: dict[str, float] = {}
        self._fingerprints: dict[str, set[str]] = {}
        self._incompatible: set[str] = set()
        self._refreshed_at = 0.0
        # When each model last had a worker, in the order in which they first did.
        self._models: dict[str, float] = {}
        self._kinds: dict[str, ModelKind] = {}
        # The workers that take jobs, by model, oldest first.
        self.ready: dict[str, list[Heartbeat]] = {}
        self.departures = Departures()

    @property
    def standing_by(self) -> bool:
        """Whether `reame run` is waiting for a request before it starts a worker."""
        return bool(self._host and self._host.standing_by)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_INTERVAL_S)
            await self.refresh(background=True)

    async def refresh(self, *, background: bool = False) -> None:
        """While ARCA is down, the workers that are known stay known."""
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use(background=background) as client:
                beats = await read_roster(client, WORKERS, Heartbeat)
            self._refreshed_at = time.monotonic()
            stopped = set().union(*self._unloaded.values())
            ours = [beat for beat in beats if beat.group == self._group and beat.id not in stopped]
            self._note_other_protocols(ours)
            self._update([beat for beat in ours if beat.protocol == PROTOCOL_VERSION])

    async def require_ready(self) -> None:
        if not self.ready:
            await self._look_again()
        # Between unloading one model and loading the next there is no worker, and nothing is wrong.
        if not self.ready and not self._unloaded:
            reason = _OTHER_PROTOCOL if self._incompatible else "Try again shortly."
            raise unavailable("no_worker", f"No worker is ready yet. {reason}")

    async def resolve(self, requested: str | None, kind: ModelKind = "text") -> str:
        """The model that a request's `model` field means. Under `reame run`, this loads it."""
        default = self._default() if kind == "text" else None
        name = self._meant(requested) or default
        if self._host and name is None and kind != "text":
            # Another encoder that happens to be loaded must not take the default's place.
            name = await self._host.start(None, kind)
        if (name or self._first_of(kind)) not in self.ready:
            if self._host and (started := await self._host.start(name, kind)):
                name = started
                await self.refresh()  # The last poll, however recent, may predate its worker.
            else:
                await self._look_again()
        await self.require_ready()
        if name is not None and name == default:
            return name
        name = name or self._first_of(kind)
        if name is None and kind == "text":
            raise unavailable("no_worker", "No language model is ready. Try again shortly.")
        if name is None or self._kinds.get(name) != kind:
            raise await self._not_found(name, kind)
        return name

    @contextlib.asynccontextmanager
    async def holding(self, model: str) -> AsyncIterator[None]:
        """The model is not unloaded during the block, which must not wait for another model."""
        async with self._host.holding(model) if self._host else contextlib.nullcontext():
            if self._host and model not in self.ready:
                await self.refresh()
            yield

    async def models(self) -> list[ServedModel]:
        """What a request may name: the default first, then the loaded, then the others."""
        await self.require_ready()
        local = {each.name: each for each in await self._host.models()} if self._host else {}
        loaded = {workers[0].model.name: workers[0] for workers in self.by_precedence()}
        models = [
            ServedModel.of(worker, local[name].size_bytes if name in local else 0)
            for name, worker in loaded.items()
        ]
        models += [model for name, model in local.items() if name not in loaded]
        return sorted(models, key=lambda model: model.name != self._default())

    async def describe(self, requested: str | None) -> ServedModel:
        """The model of any kind that a name means. It is not loaded for this."""
        name = self._meant(requested) or self._default()
        local = await self._host.find(name) if self._host and name else None
        if local:
            workers = self.ready.get(local.name)
            return ServedModel.of(workers[0], local.size_bytes) if workers else local
        if name is None or name not in self.ready:
            name = await self.resolve(name)
        return ServedModel.of(self.workers_of(name)[0])

    def by_precedence(self) -> list[list[Heartbeat]]:
        """Each ready model's workers, the default model's first."""
        default = self._default() or self._first_of("text")
        return [self.ready[name] for name in sorted(self.ready, key=lambda name: name != default)]

    def default_workers(self) -> list[Heartbeat]:
        """Those of the default model if one was named, or else all."""
        if default := self._default():
            return self.ready.get(default, [])
        return [worker for workers in self.ready.values() for worker in workers]

    def workers_of(self, model: str) -> list[Heartbeat]:
        if model not in self.ready:
            raise unavailable("no_worker", f"No worker for {model!r} is ready. Try again shortly.")
        return self.ready[model]

    def fingerprints_of(self, model: str) -> set[str]:
        return self._fingerprints.get(model, set())

    def among(self, model: str, worker_ids: Iterable[str]) -> list[Heartbeat]:
        """Those of the workers that take jobs for the model."""
        known = filter(None, map(self._known.get, worker_ids))
        return [worker for worker in known if worker.model.name == model and not worker.draining]

    def suspect(self, worker: Heartbeat) -> None:
        self._failed_at[worker.id] = time.monotonic()

    def suspects(self) -> set[str]:
        since = time.monotonic() - _SUSPICION_S
        return {worker_id for worker_id, moment in self._failed_at.items() if moment > since}

    def _meant(self, requested: str | None) -> str | None:
        """None if the request leaves the choice to Reame."""
        if requested and requested not in self.ready:
            requested = requested.removesuffix(DEFAULT_TAG)
        return None if requested in _UNNAMED else requested

    def _default(self) -> str | None:
        return self._default_model or (self._host.default_model if self._host else None)

    def _forget(self, model: str) -> None:
        """A worker that has only gone silent would be given time to come back."""
        ids = {worker.id for worker in self._known.values() if worker.model.name == model}
        self._unloaded[model] = ids
        self._known = {key: worker for key, worker in self._known.items() if key not in ids}
        self._update([each for key, each in self._known.items() if key not in self._missing_since])
        self.departures.forget(model)

    def _first_of(self, kind: ModelKind) -> str | None:
        names = [name for name in self._models if self._kinds[name] == kind]
        return min(
            names,
            key=lambda name: (name == self._escalation_model, name != self._usual_encoder(kind)),
            default=None,
        )

    async def _not_found(self, name: str | None, kind: ModelKind) -> RequestError:
        others = [model.name for model in await self.models() if model.kind == kind]
        example = "smollm2-1.7b" if kind == "text" else self._usual_encoder(kind)
        advice = f"Use one of: {', '.join(others)}" if others else f"Start a worker for {example}"
        message = f"There is no {kind} model{f' {name!r}' if name else ''}. {advice}."
        return RequestError(Problem(404, "model_not_found", message, "model"))

    async def _look_again(self) -> None:
        if time.monotonic() - self._refreshed_at > _FRESH_S:
            await self.refresh()

    def _note_other_protocols(self, beats: list[Heartbeat]) -> None:
        found = {beat.id: beat.protocol for beat in beats if beat.protocol != PROTOCOL_VERSION}
        for worker_id in found.keys() - self._incompatible:
            log.warning(_OTHER_PROTOCOL, worker=worker_id, protocol=found[worker_id])
        self._incompatible = set(found)

    def _has_left(self, worker_id: str, silent_s: float) -> bool:
        if self._known[worker_id].draining:
            return True
        if self._arca.full:  # It may be refusing the heartbeats, so silence proves nothing.
            return worker_id in self.suspects()
        return worker_id in self._failed_at or silent_s > HEARTBEAT_TTL_S

    def _update(self, beats: list[Heartbeat]) -> None:
        now, present = time.monotonic(), {beat.id: beat for beat in beats}
        for worker_id in present.keys() - self._known.keys():
            log.info("worker joined", worker=worker_id, model=present[worker_id].model.name)
        # A wiped ARCA has no heartbeats, yet the workers live: they get time to beat again.
        self._missing_since = {
            worker_id: self._missing_since.get(worker_id, now)
            for worker_id in self._known.keys() - present.keys()
        }
        for worker_id, since in self._missing_since.items():
            if self._has_left(worker_id, now - since):
                log.info("worker left", worker=worker_id)
                del self._known[worker_id]
        self._known |= present
        # A heartbeat that is still there so long after a failure was written since: it recovered.
        self._failed_at = {
            worker_id: moment
            for worker_id, moment in self._failed_at.items()
            if worker_id in self._known
            and not (worker_id in present and now - moment > 2 * HEARTBEAT_TTL_S)
        }
        self.ready = {}
        for worker in sorted(self._known.values(), key=lambda beat: (beat.started_at, beat.id)):
            if not worker.draining:
                self.ready.setdefault(worker.model.name, []).append(worker)
        self.departures.update([worker for workers in self.ready.values() for worker in workers])
        self._fingerprints = {
            model: {worker.model.fingerprint for worker in workers}
            for model, workers in self.ready.items()
        }
        self._models |= dict.fromkeys(self.ready, now)
        self._models = {k: seen for k, seen in self._models.items() if now - seen < _RESTART_S}
        self._kinds |= {model: workers[0].model.kind for model, workers in self.ready.items()}
        self._kinds = {model: self._kinds[model] for model in self._models}
