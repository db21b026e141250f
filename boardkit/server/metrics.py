"""Prometheus metrics. No label holds a board's name, which may be a secret."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from boardkit.server.model import Receipt
from boardkit.server.stores.store import Commit

_COMMIT_BUCKETS_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "boardkit_requests", "Requests answered.", ["method", "status"], registry=registry
        )
        self.commit_seconds = Histogram(
            "boardkit_commit_seconds",
            "Time to commit one group of appends.",
            buckets=_COMMIT_BUCKETS_SECONDS,
            registry=registry,
        )
        self.waiters = Gauge("boardkit_waiters", "Readers waiting now.", registry=registry)
        self.store_errors = Counter(
            "boardkit_store_errors", "Requests that the store failed.", registry=registry
        )
        self._appends = Counter("boardkit_appends", "Appends stored.", registry=registry)
        self._repeats = Counter(
            "boardkit_repeated_appends", "Retries of appends already stored.", registry=registry
        )
        self._bytes = Counter("boardkit_appended_bytes", "Text stored.", registry=registry)

    def count_request(self, method: str, status: int) -> None:
        self._requests.labels(method, status).inc()

    def count_commit(self, commit: Commit) -> None:
        is_new = [outcome.is_new for outcome in commit.outcomes if isinstance(outcome, Receipt)]
        self._appends.inc(is_new.count(True))
        self._repeats.inc(is_new.count(False))
        self._bytes.inc(sum(len(page.body) for page in commit.news))
