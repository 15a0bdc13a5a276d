"""OpenTelemetry spans. While tracing is off, nothing of OpenTelemetry is imported, and these functions do nothing."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swarm.telemetry.spans import Trace

_SWITCHES = ("OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_current: ContextVar["Trace | None"] = ContextVar("trace", default=None)
_OFF = nullcontext()


def current() -> "Trace | None":
    return _current.get()


@contextmanager
def tracing(thread_id: str) -> Iterator["Trace | None"]:
    """Gives the work inside it a trace, if tracing is on."""
    if (provider := _provider()) is None:
        yield None
        return
    from swarm.telemetry.spans import Trace

    token = _current.set(trace := Trace(provider, thread_id))
    try:
        yield trace
    finally:
        trace.close()
        _current.reset(token)


def agent(name: str, branch: str) -> AbstractContextManager[object]:
    return trace.agent(name, branch) if (trace := _current.get()) else _OFF


def continuing(headers: Mapping[str, str]) -> AbstractContextManager[object]:
    """Makes the turns that start inside it part of the caller's trace."""
    if "traceparent" not in headers or _provider() is None:
        return _OFF
    from swarm.telemetry.spans import within

    return within(headers)


def outgoing_headers() -> dict[str, str]:
    """What lets another service continue this trace."""
    return trace.headers() if (trace := _current.get()) else {}


def _provider() -> Any:
    """The program's own tracer provider if it has set one, or else the one that the OTEL_* variables describe."""
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return None
    if (api := sys.modules.get("opentelemetry.trace")) and hasattr(api, "get_tracer_provider"):
        own = api.get_tracer_provider()
        if not isinstance(own, api.ProxyTracerProvider | api.NoOpTracerProvider):
            return own
    if not any(map(os.environ.get, _SWITCHES)):
        return None
    return _configured(tuple(sorted(pair for pair in os.environ.items() if pair[0].startswith("OTEL_"))))


@cache
def _configured(settings: tuple[tuple[str, str], ...]) -> Any:
    """Settings that cannot be used give only a warning, because they may be meant for another program."""
    from swarm.support.install import extra_command

    if dict(settings).get("OTEL_TRACES_EXPORTER", "").strip().lower() == "none":
        return None
    try:
        from swarm.telemetry.export import provider_from

        return provider_from(dict(settings))
    except ImportError:
        problem = f"That needs the otel extra. Install it with: {extra_command('otel')}"
    except ValueError as error:
        problem = str(error)
    print(f"The OTEL_* variables ask for traces, but none are sent. {problem}", file=sys.stderr)
    return None
