"""The spans of one turn, in OpenTelemetry's conventions for generative AI."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from opentelemetry import context, propagate, trace
from opentelemetry.trace import Span, SpanKind, StatusCode, TracerProvider

from swarm import events
from swarm.support.calls import Call
from swarm.support.secrets import redact_error
from swarm.support.text import clean, to_json

_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


@contextmanager
def within(headers: Mapping[str, str]) -> Iterator[None]:
    token = context.attach(propagate.extract(headers))
    try:
        yield
    finally:
        context.detach(token)


class Trace:
    """An agent's span lasts over several nodes of the graph, so the open one of each branch is kept here."""

    def __init__(self, provider: TracerProvider, thread_id: str) -> None:
        self._tracer, self._thread_id = provider.get_tracer("ringswarm"), thread_id
        self._with_content = os.environ.get(_CONTENT, "").strip().lower() in ("true", "span_only", "span_and_event")
        self._root = context.get_current()
        self._agents: dict[str, tuple[str, Span]] = {}
        self._delegators: dict[str, Span] = {}

    @contextmanager
    def turn(self, team: str, routing: str) -> Iterator[Span]:
        """A command continues the trace that the variable TRACEPARENT names."""
        given = {name.lower(): os.environ[name] for name in ("TRACEPARENT", "TRACESTATE") if name in os.environ}
        inherits = given and not trace.get_current_span().get_span_context().is_valid
        about = {"gen_ai.workflow.name": team, "swarm.routing": routing}
        with within(given) if inherits else nullcontext(), self._span("invoke_workflow", team, about) as span:
            self._root = context.get_current()
            try:
                yield span
            finally:
                self.close()

    def turn_ended(self, span: Span, turn: events.Turn) -> None:
        span.set_attributes({"swarm.turn.status": turn.status, "swarm.turn.path": turn.path})
        if turn.status == "failed":
            self.failed(span, "failed", turn.error)

    def agent(self, name: str, branch: str) -> AbstractContextManager[object]:
        if self._agents.get(branch, ("",))[0] != name:
            self._leave(branch)
            above = self._delegators.get(branch)
            parent = trace.set_span_in_context(above, self._root) if above else self._root
            about = self._attributes("invoke_agent", {"gen_ai.agent.name": name})
            self._agents[branch] = name, self._tracer.start_span(f"invoke_agent {name}", parent, attributes=about)
        return trace.use_span(self._agents[branch][1], record_exception=False, set_status_on_exception=False)

    def model_call(
        self, model: str, provider: str, messages: Sequence[Mapping[str, Any]]
    ) -> AbstractContextManager[Span]:
        about = {"gen_ai.request.model": model, "gen_ai.provider.name": provider}
        if self._with_content:
            about["gen_ai.input.messages"] = to_json([_message(message) for message in messages])
        return self._span("chat", model, about, SpanKind.CLIENT)

    def model_replied(self, span: Span, text: str, calls: list[Call], finish: str, tokens: Sequence[int]) -> None:
        finish = {"filter": "content_filter", "stop": "tool_call" if calls else "stop"}.get(finish, finish)
        span.set_attribute("gen_ai.response.finish_reasons", [finish])
        for name, count in zip(("input", "output", "cache_read.input", "cache_creation.input"), tokens, strict=False):
            span.set_attribute(f"gen_ai.usage.{name}_tokens", count)
        if self._with_content:
            parts = _parts(text, [(call.id, call.name, call.raw or call.arguments) for call in calls])
            message = {"role": "assistant", "parts": parts, "finish_reason": finish}
            span.set_attribute("gen_ai.output.messages", clean(to_json([message])))

    def tool_call(self, call: Call) -> AbstractContextManager[Span]:
        about = {"gen_ai.tool.name": call.name, "gen_ai.tool.call.id": call.id, "gen_ai.tool.type": "function"}
        about |= {"gen_ai.tool.call.arguments": to_json(call.arguments)} if self._with_content else {}
        return self._span("execute_tool", call.name, about)

    def tool_returned(self, span: Span, outcome: str, text: str) -> None:
        if self._with_content:
            span.set_attribute("gen_ai.tool.call.result", clean(text))
        if outcome != "ok":
            self.failed(span, "tool_error" if outcome == "error" else "outcome_unknown", text)

    def guardrail(self, name: str, side: str) -> AbstractContextManager[Span]:
        return self._span("guardrail", name, {"swarm.guardrail.name": name, "swarm.guardrail.side": side})

    def listening(self, listener: Callable[[events.Event], None]) -> Callable[[events.Event], None]:
        """Wrap a listener, so that the turn's events add the spans of handoffs and end the spans of agents."""

        def both(event: events.Event) -> None:
            self._on_event(event)
            listener(event)

        return both

    def _on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Message) and event.answer:
            self._leave(event.branch)
        if not isinstance(event, events.Handoff):
            return
        about = {f"swarm.handoff.{key}": getattr(event, key) for key in ("source", "target", "reason")}
        about |= {"swarm.handoff.task": event.task} if self._with_content and event.task else {}
        sender = next((span for name, span in reversed(self._agents.values()) if name == event.source), None)
        parent = trace.set_span_in_context(sender, self._root) if sender else self._root
        self._tracer.start_span(f"handoff {event.target}", parent, attributes=self._attributes("handoff", about)).end()
        if event.reason != "delegation":
            self._leave(event.branch)
        elif sender:
            self._delegators[event.branch] = sender

    def failed(self, span: Span, kind: str, message: str | None) -> None:
        """An error's message may quote the conversation, so it counts as content."""
        span.set_attribute("error.type", kind)
        span.set_status(StatusCode.ERROR, clean(redact_error(message)) if self._with_content and message else None)

    def headers(self) -> dict[str, str]:
        carrier: dict[str, str] = {}
        propagate.inject(carrier)
        return {name: value for name, value in carrier.items() if name in ("traceparent", "tracestate")}

    def close(self) -> None:
        for branch in reversed(list(self._agents)):
            self._leave(branch)

    def _leave(self, branch: str) -> None:
        if branch in self._agents:
            self._agents.pop(branch)[1].end()

    def _attributes(self, operation: str, about: Mapping[str, Any]) -> dict[str, Any]:
        return {"gen_ai.operation.name": operation, "gen_ai.conversation.id": self._thread_id, **clean(dict(about))}

    @contextmanager
    def _span(
        self, operation: str, name: str, about: Mapping[str, Any], kind: SpanKind = SpanKind.INTERNAL
    ) -> Iterator[Span]:
        span = self._tracer.start_span(f"{operation} {name}", None, kind, self._attributes(operation, about))
        with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            try:
                yield span
            except Exception as error:
                self.failed(span, str(getattr(error, "status", None) or type(error).__name__), str(error))
                raise


def _message(wire: Mapping[str, Any]) -> dict[str, Any]:
    """Only the text, so that no attachment's bytes are exported."""
    text = wire["content"] if isinstance(wire["content"], str) else ""
    if wire["role"] == "tool":
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": wire["tool_call_id"], "response": text}]}
    calls = [(one["id"], one["function"]["name"], one["function"]["arguments"]) for one in wire.get("tool_calls", ())]
    return {"role": wire["role"], "parts": _parts(text, calls)}


def _parts(text: str, calls: Sequence[tuple[str, str, Any]]) -> list[dict[str, Any]]:
    said = [{"type": "text", "content": text}] if text else []
    return [*said, *({"type": "tool_call", "id": key, "name": name, "arguments": given} for key, name, given in calls)]
