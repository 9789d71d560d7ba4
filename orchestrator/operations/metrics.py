"""The farm's state in Prometheus's format, read from the database so that all servers agree."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from rigci import VERSION
from rigci.orchestrator.farm import Farm
from rigci.orchestrator.reports.lab import device_infos, worker_infos
from rigci.orchestrator.store import figures, queue
from rigci.orchestrator.store.database import Db

_PROCESS = ProcessCollector(registry=None)


def exposition(farm: Farm, responses: Mapping[int, int]) -> bytes:
    """`responses` are this server's, by HTTP status."""
    with farm.read() as db:
        metrics = [*_work(farm, db), *_lab(db)]
    return generate_latest(_Collected([*metrics, *_server(farm, responses), *_PROCESS.collect()]))


class _Collected(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"rigci_{name}", meaning, value)


def _gauges(
    name: str, meaning: str, labels: Sequence[str], values: Mapping[tuple[str, ...], float]
) -> Metric:
    family = GaugeMetricFamily(f"rigci_{name}", meaning, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family


def _work(farm: Farm, db: Db) -> Iterator[Metric]:
    now = farm.now()
    yield _gauge("queue_length", "Shards that wait for a slot or device.", queue.length(db))
    yield _gauge("queue_wait_seconds", "The longest present wait.", figures.longest_wait(db, now))
    yield _gauges("runs", "Unfinished runs.", ["repo", "status"], figures.unfinished_runs(db))
    ended = figures.ended_attempts(db, now - timedelta(hours=1))
    yield _gauges("attempts_last_hour", "Attempts that ended.", ["status", "reason"], ended)
    yield _gauges("forge_posts", "Posts not yet sent.", ["repo"], figures.unsent_posts(db))
    yield _gauges(
        "webhooks", "Webhooks not yet acted on.", ["repo"], figures.pending_deliveries(db)
    )


def _lab(db: Db) -> Iterator[Metric]:
    workers = worker_infos(db)
    states = Counter[tuple[str, ...]]((one.name, one.state) for one in workers)
    yield _gauges("worker", "1 for each worker, in its state.", ["worker", "state"], states)
    slots = sum(one.slots for one in workers if one.state == "online")
    yield _gauge("slots", "Slots of the workers that are online.", slots)
    yield _gauge("slots_busy", "Slots that hold an attempt.", sum(one.busy for one in workers))
    devices = Counter[tuple[str, ...]]((d.serial, d.soc or "", d.state) for d in device_infos(db))
    yield _gauges("device", "1 for each device, in its state.", ["serial", "soc", "state"], devices)


def _server(farm: Farm, responses: Mapping[int, int]) -> Iterator[Metric]:
    yield _gauges("info", "This server's version.", ["version"], {(VERSION,): 1})
    yield _gauge("broker_up", "0 if the last use of the broker failed.", not farm.broker_trouble)
    if farm.bucket:
        yield _gauge("storage_up", "0 if the store was last out of reach.", not farm.bucket.trouble)
    free = shutil.disk_usage(farm.config.data).free
    yield _gauge("data_free_bytes", "Free space under the data folder.", free)
    answered = CounterMetricFamily("rigci_http_responses", "By this server.", labels=["status"])
    for status, count in sorted(responses.items()):
        answered.add_metric([str(status)], count)
    yield answered
