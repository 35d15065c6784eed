"""Prometheus metrics, written to a file for node_exporter's textfile collector."""

import time
from collections.abc import Mapping
from pathlib import Path

lazy from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    write_to_textfile,
)

from spamwatch.errors import printable

_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5, 30)


class Tally:
    """Counts nothing. It stands in where no metrics are wanted, and spares loading the library."""

    def verdict(self, mailbox: str, verdict: str, since: float | None = None) -> None:
        pass

    def corrections(self, mailbox: str, count: int) -> None:
        pass

    def error(self, mailbox: str) -> None:
        pass

    def write(self, backlogs: Mapping[str, int], trained: Mapping[str, float]) -> None:
        pass


class Metrics(Tally):
    def __init__(self, path: Path) -> None:

        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.path = path
        self._registry = registry = CollectorRegistry()
        each = ["mailbox"]
        self._verdicts = Counter("spamwatch_verdicts", "Messages judged", [*each, "verdict"], registry=registry)
        self._corrections = Counter("spamwatch_corrections", "Verdicts and labels reversed", each, registry=registry)
        self._errors = Counter("spamwatch_errors", "Faults that were logged", each, registry=registry)
        self._backlog = Gauge("spamwatch_backlog", "Messages waiting in the inbox", each, registry=registry)
        self._age = Gauge("spamwatch_model_age_seconds", "Time since the last retrain", each, registry=registry)
        self._latency = Histogram(
            "spamwatch_filing_latency_seconds", "From noticed to filed", buckets=_LATENCY_BUCKETS, registry=registry
        )

    def verdict(self, mailbox: str, verdict: str, since: float | None = None) -> None:
        self._verdicts.labels(printable(mailbox), verdict).inc()
        if since:
            self._latency.observe(time.monotonic() - since)

    def corrections(self, mailbox: str, count: int) -> None:
        if count:
            self._corrections.labels(printable(mailbox)).inc(count)

    def error(self, mailbox: str) -> None:
        self._errors.labels(printable(mailbox)).inc()

    def write(self, backlogs: Mapping[str, int], trained: Mapping[str, float]) -> None:

        self._backlog.clear()
        self._age.clear()
        for mailbox, backlog in backlogs.items():
            self._backlog.labels(printable(mailbox)).set(backlog)
            for counter in (self._corrections, self._errors):
                counter.labels(printable(mailbox))  # shown from 0, or `increase()` would miss the first
        for mailbox, when in trained.items():
            self._age.labels(printable(mailbox)).set(time.time() - when)
        write_to_textfile(str(self.path), self._registry)
