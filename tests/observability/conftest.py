import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from tests.observability.telemetry import recording_spans


@pytest.fixture
def spans():
    """Call it for the spans that have ended."""
    with recording_spans() as finished:
        yield finished


@pytest.fixture
def measured(monkeypatch):
    """Call it with a metric's name for that metric's points."""
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader], shutdown_on_exit=False)
    # set_meter_provider() works only once in a process.
    monkeypatch.setattr("opentelemetry.metrics._internal._METER_PROVIDER", provider)

    def points(name):
        [resource] = reader.get_metrics_data().resource_metrics
        metrics = [metric for scope in resource.scope_metrics for metric in scope.metrics]
        return next(metric for metric in metrics if metric.name == name).data.data_points

    return points
