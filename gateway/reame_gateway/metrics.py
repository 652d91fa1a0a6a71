"""The gateway's figures and its workers', as JSON or as Prometheus text."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import aiohttp
import msgspec
from prometheus_client import Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from reame.config.settings import description_of
from reame.fleet.worker_stats import fetch_stats
from reame.protocol.heartbeats import ModelKind, Pace
from reame.protocol.stats import Counters, GatewayCounters, Gauges, SourceCounters, WorkerStats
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


class Report(msgspec.Struct):
    gateway: GatewayCounters
    latest_answer_seconds: float
    workers: list[WorkerReport]

    def collect(self) -> Iterator[Metric]:
        """Makes the report a Prometheus collector."""
        yield from _families(CounterMetricFamily, GatewayCounters, (), {(): self.gateway})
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
        yield from (up, unusable)


class Metrics:
    def __init__(
        self, counters: GatewayCounters, registry: Registry, http: aiohttp.ClientSession
    ) -> None:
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

    async def report(self) -> Report:
        workers = [worker for workers in self._registry.by_precedence() for worker in workers]
        stats = await asyncio.gather(*(fetch_stats(self._http, worker) for worker in workers))
        reports = [
            WorkerReport(w.id, w.model.name, w.model.kind, w.model.parallel, w.pace, s)
            for w, s in zip(workers, stats, strict=True)
        ]
        return Report(self._counters, self._latest_answer_s, reports)

    def as_text(self, report: Report) -> bytes:
        return generate_latest(report) + generate_latest(self._requests)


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
