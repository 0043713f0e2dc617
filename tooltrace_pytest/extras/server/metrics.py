"""The server's Prometheus metrics."""

from typing import get_args

import prometheus_client as prometheus
from sqlalchemy import func, select

from tooltrace_pytest.extras.server.database import Database
from tooltrace_pytest.extras.server.schemas import DeliveryStatus, ExperimentStatus
from tooltrace_pytest.extras.server.tables import Delivery, Experiment


class Metrics:
    """Anyone may read them, so no label names a workspace, a user or a sweep."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._registry = registry = prometheus.CollectorRegistry()
        self._requests = prometheus.Counter(
            "tooltrace_http_requests", "Requests answered.", ["method", "route", "status"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "tooltrace_http_request_duration_seconds", "Time until the answer begins.", ["route"], registry=registry
        )
        self._experiments = prometheus.Gauge("tooltrace_experiments", "Experiments.", ["status"], registry=registry)
        self._deliveries = prometheus.Gauge(
            "tooltrace_webhook_deliveries", "Webhook calls.", ["status"], registry=registry
        )

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def text(self) -> bytes:
        with self._database.unscoped() as session:
            for gauge, status, values in (
                (self._experiments, Experiment.status, ExperimentStatus),
                (self._deliveries, Delivery.status, DeliveryStatus),
            ):
                counts = {value: n for value, n in session.execute(select(status, func.count()).group_by(status))}  # noqa: C416
                for value in get_args(values):
                    gauge.labels(value).set(counts.get(value, 0))
        return prometheus.generate_latest(self._registry)
