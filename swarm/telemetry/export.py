"""The tracer provider that the standard OTEL_* variables describe. The SDK reads most of them itself."""

import sys
from importlib import import_module

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter

_PROTOCOLS = {"http/protobuf": "http", "grpc": "grpc"}
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")  # the first that is set counts


def provider_from(settings: dict[str, str]) -> TracerProvider:
    """Raises ValueError for an exporter that cannot be had."""
    names = (settings.get("OTEL_TRACES_EXPORTER") or "otlp").lower().replace(",", " ").split()
    exporters = [_exporter(name, settings) for name in names]
    named = settings.get("OTEL_SERVICE_NAME") or "service.name=" in settings.get("OTEL_RESOURCE_ATTRIBUTES", "")
    provider = TracerProvider(resource=Resource.create({} if named else {"service.name": "ringswarm"}))
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


def _exporter(name: str, settings: dict[str, str]) -> SpanExporter:
    if name == "console":
        return ConsoleSpanExporter(out=sys.stderr)  # stdout is for answers
    if name != "otlp":
        raise ValueError(f'OTEL_TRACES_EXPORTER names "{name}". Choose otlp, console or none.')
    protocol = settings.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or settings.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if (wire := _PROTOCOLS.get((protocol or "http/protobuf").strip())) is None:
        raise ValueError(f'The OTLP protocol "{protocol}" is not known. Choose http/protobuf or grpc.')
    endpoint = next(filter(settings.get, _ENDPOINTS), None)
    if wire == "http" and endpoint and not settings[endpoint].strip().lower().startswith(("http://", "https://")):
        raise ValueError(f"{endpoint} must start with http:// or https://.")
    try:
        module = import_module(f"opentelemetry.exporter.otlp.proto.{wire}.trace_exporter")
    except ImportError:
        raise ValueError(f"Install opentelemetry-exporter-otlp-proto-{wire}.") from None
    exporter: SpanExporter = module.OTLPSpanExporter()
    return exporter
