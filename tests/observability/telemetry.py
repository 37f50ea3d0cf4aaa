from contextlib import contextmanager
from unittest.mock import patch

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


@contextmanager
def recording_spans():
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # set_tracer_provider() works only once in a process.
    with patch("opentelemetry.trace._TRACER_PROVIDER", provider):
        yield exporter.get_finished_spans


def traced_worker(spawn, path):
    """A real worker that logs all it can, and appends each span to `path` as a line of JSON."""
    code = """
        import sys
        from django.core.management import call_command
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export

        provider = TracerProvider()
        exporter = export.ConsoleSpanExporter(
            out=open(sys.argv[1], "a"), formatter=lambda span: span.to_json(indent=None) + "\\n"
        )
        provider.add_span_processor(export.SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        call_command("reactor_worker", "default", threads=2, verbosity=2)
    """
    return spawn.python(code, str(path))
