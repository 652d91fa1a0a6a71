"""The gateway's figures and its workers', as JSON or as Prometheus text."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import aiohttp
import msgspec
from prometheus_client import Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from reame.config.settings import description_of
from reame.fleet.arca_info import ArcaInfo, read_arca_info
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.disk_use import distinct
from reame.fleet.worker_stats import fetch_stats
from reame.protocol.heartbeats import ModelKind, Pace
from reame.protocol.stats import Counters, GatewayCounters, Gauges, SourceCounters, WorkerStats
from reame.system.version import VERSION
from reame_gateway.routing.departures import Departed
from reame_gateway.routing.registry import Registry

_SECONDS_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)
_ANSWERING_ROUTES = (
    "/v1/chat/completions",
    "/v1/completions",
    "/v1/responses",
    "/v1/messages",
    "/api/chat",
    "/api/generate",
)


class WorkerReport(msgspec.Struct):
    id: str
    model: str
    kind: ModelKind
    parallel: int
    pace: Pace
    # None when the worker did not answer.
    stats: WorkerStats | None
    version: str | None


class Report(msgspec.Struct):
    id: str
    version: str
    gateway: GatewayCounters
    latest_answer_seconds: float
    requests_by_key: dict[str, int]
    workers: list[WorkerReport]
    departed_workers: list[Departed]
    # None when it did not answer.
    arca: ArcaInfo | None

    def collect(self) -> Iterator[Metric]:
        """Makes the report a Prometheus collector."""
        yield from _families(CounterMetricFamily, GatewayCounters, (), {(): self.gateway})
        yield from (self._key_requests(), self._versions())
        yield from self._sizes()
        yield from self._worker_figures()

    def _key_requests(self) -> Metric:
        family = CounterMetricFamily(
            "reame_key_requests", "Requests that carried each API key", labels=("key",)
        )
        for name, count in self.requests_by_key.items():
            family.add_metric((name,), count)
        return family

    def _versions(self) -> Metric:
        processes: list[tuple[str, str, str | None]] = [("gateway", self.id, self.version)]
        processes += [("worker", worker.id, worker.version) for worker in self.workers]
        if self.arca:
            processes.append(("arca", self.arca.program, self.arca.version))
        family = GaugeMetricFamily(
            "reame_version_info", "Each process's version", labels=("role", "id", "version")
        )
        for role, process_id, version in processes:
            family.add_metric((role, process_id, version or "unknown"), 1)
        return family

    def _sizes(self) -> Iterator[Metric]:
        labels = ("host", "path", "holds")
        used = GaugeMetricFamily("reame_disk_used_bytes", "A directory's size", labels=labels)
        free = GaugeMetricFamily("reame_disk_free_bytes", "Room on its disk", labels=labels)
        for each in distinct(d for w in self.workers if w.stats for d in w.stats.directories):
            used.add_metric((each.host, each.path, each.holds), each.used_bytes)
            free.add_metric((each.host, each.path, each.holds), each.free_bytes)
        yield from (used, free)
        if arca := self.arca:
            yield GaugeMetricFamily("reame_arca_used_bytes", "ARCA's data", arca.used_bytes)
            yield GaugeMetricFamily("reame_arca_limit_bytes", "Its limit, or 0", arca.limit_bytes)

    def _worker_figures(self) -> Iterator[Metric]:
        labels = ("worker", "model")
        stats = {(w.id, w.model): w.stats for w in self.workers if w.stats}
        yield from _families(
            CounterMetricFamily, Counters, labels, {k: s.counters for k, s in stats.items()}
        )
        yield from _families(
            GaugeMetricFamily, Gauges, labels, {k: s.gauges for k, s in stats.items()}
        )
        drafts = {
            (*k, name): counters for k, s in stats.items() for name, counters in s.drafts.items()
        }
        yield from _families(
            CounterMetricFamily, SourceCounters, (*labels, "source"), drafts, "draft_"
        )
        up = GaugeMetricFamily("reame_worker_up", "Whether the worker answered", labels=labels)
        unusable = GaugeMetricFamily(
            "reame_mechanism_unusable", "What the model cannot use", labels=(*labels, "mechanism")
        )
        for worker in self.workers:
            up.add_metric((worker.id, worker.model), worker.stats is not None)
            for mechanism in worker.stats.limitations if worker.stats else ():
                unusable.add_metric((worker.id, worker.model, mechanism), 1)
        for departed in self.departed_workers:
            up.add_metric((departed.id, departed.model), 0)
        yield from (up, unusable)


class Metrics:
    def __init__(
        self,
        gateway_id: str,
        counters: GatewayCounters,
        key_names: Sequence[str],
        registry: Registry,
        arca: ArcaLink,
        http: aiohttp.ClientSession,
    ) -> None:
        self._gateway_id = gateway_id
        self._requests_by_key = dict.fromkeys(key_names, 0)
        self._arca = arca
        self._counters = counters
        self._registry = registry
        self._http = http
        self._latest_answer_s = 0.0
        self._requests = Histogram(
            "reame_http_request_seconds",
            "Time from a request's arrival to the end of its reply",
            ("route", "status"),
            buckets=_SECONDS_BUCKETS,
            registry=None,
        )

    def observe_request(self, route: str, status: int, seconds: float, *, failed: bool) -> None:
        self._requests.labels(route, status).observe(seconds)
        if route in _ANSWERING_ROUTES and not failed:
            self._counters.answers += 1
            self._counters.answer_seconds += seconds
            self._latest_answer_s = seconds

    def observe_key(self, name: str) -> None:
        self._requests_by_key[name] += 1

    async def report(self) -> Report:
        workers = [worker for workers in self._registry.by_precedence() for worker in workers]
        # Read in the same turn of the loop, so that no worker is in both lists.
        departed = self._registry.departures.workers
        stats, arca = await asyncio.gather(
            asyncio.gather(*(fetch_stats(self._http, worker) for worker in workers)),
            self._arca_info(),
        )
        reports = [
            WorkerReport(w.id, w.model.name, w.model.kind, w.model.parallel, w.pace, s, w.version)
            for w, s in zip(workers, stats, strict=True)
        ]
        return Report(
            id=self._gateway_id,
            version=VERSION,
            gateway=self._counters,
            latest_answer_seconds=self._latest_answer_s,
            requests_by_key=self._requests_by_key,
            workers=reports,
            departed_workers=departed,
            arca=arca,
        )

    def as_text(self, report: Report) -> bytes:
        return generate_latest(report) + generate_latest(self._requests)

    async def _arca_info(self) -> ArcaInfo | None:
        # With a background caller's patience, or a slow scrape could turn the caches off.
        if self._arca.healthy:
            with contextlib.suppress(ArcaUnavailableError):
                async with self._arca.use(background=True) as client:
                    return await read_arca_info(client)
        return None


def _families(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    shape: type[msgspec.Struct],
    labels: Sequence[str],
    values: Mapping[Any, msgspec.Struct],
    prefix: str = "",
) -> Iterator[Metric]:
    for field in msgspec.structs.fields(shape):
        family = kind(f"reame_{prefix}{field.name}", description_of(field.type), labels=labels)
        for label_values, struct in values.items():
            family.add_metric(label_values, getattr(struct, field.name))
        yield family
