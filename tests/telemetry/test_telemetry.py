"""Spans, as a collector on loopback gets them over OTLP."""

import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from swarm import build_graph, telemetry
from tests.helpers.common import KEY
from tests.helpers.provider import refuse, tool
from tests.helpers.rig import solo

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture
def collected(provider):
    """Gives the spans so far, in the order in which they began."""
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            spans.extend(span for one in sent.resource_spans for scope in one.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    def read():
        telemetry._provider().force_flush()
        names = {span.span_id: span.name for span in spans}
        return [
            SimpleNamespace(
                name=span.name,
                parent=names.get(span.parent_span_id, span.parent_span_id.hex()),
                trace=span.trace_id.hex(),
                about={one.key: getattr(one.value, one.value.WhichOneof("value")) for one in span.attributes},
                raw=str(span),
            )
            for span in sorted(spans, key=lambda span: span.start_time_unix_nano)
        ]

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        yield read
        telemetry._provider().shutdown()
        telemetry._configured.cache_clear()
        server.shutdown()


def polite(text, thread):
    return "rude" not in text


def test_a_turn_is_one_tree_of_spans_without_its_words(collected, desk, routing):
    desk.plan(tool("pay", euros=7), "A private answer.")
    desk.open(guardrails={"input": [polite]}).send("A private message")
    spans = collected()
    turn, worker = "invoke_workflow desk", f"invoke_agent {'front' if routing == 'single' else 'money'}"
    tree = [("guardrail polite", turn)]
    if routing != "single":
        tree += [("invoke_agent front", turn), ("chat test-model", "invoke_agent front")]
        tree += [("handoff money", "invoke_agent front")]
    tree += [(worker, "invoke_agent front" if routing == "supervisor" else turn)]
    tree += [(name, worker) for name in ("chat test-model", "execute_tool pay", "chat test-model")]
    tree += [("chat test-model", "invoke_agent front")] * (routing == "supervisor")
    assert [(span.name, span.parent) for span in spans] == [(turn, ""), *tree]
    assert {(span.trace, span.about["gen_ai.conversation.id"]) for span in spans} == {(spans[0].trace, "t")}
    assert spans[0].about["swarm.turn.status"] == "done"
    assert (spans[-1].about["gen_ai.provider.name"], spans[-1].about["gen_ai.usage.input_tokens"]) == ("openai", 50)
    assert not any("private" in span.raw for span in spans)


def test_content_is_sent_on_request_and_never_a_key(collected, provider, opened):
    def leak():
        raise RuntimeError(f"No way with {KEY}")

    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "true"
    provider.script(clerk=[refuse(500, "Busy"), tool("leak"), "An answer."])
    opened(solo(leak)).send("A message")
    _, _, failed, _, call, last = spans = collected()
    assert (failed.about["error.type"], call.about["error.type"]) == ("500", "tool_error")
    assert "No way with [hidden]" in call.about["gen_ai.tool.call.result"]
    assert "A message" in last.about["gen_ai.input.messages"]
    assert "An answer." in last.about["gen_ai.output.messages"]
    assert not any(KEY in span.raw for span in spans)


def test_a_command_continues_a_trace_and_sends_it_before_it_ends(collected, swarm):
    os.environ["TRACEPARENT"] = f"00-{TRACE}-{PARENT}-01"
    swarm("ask", "Hello")
    assert [(span.trace, span.parent) for span in collected()][:1] == [(TRACE, PARENT)]


def test_a_graph_gives_spans_too(collected, provider):
    build_graph(solo()).compile().invoke({"messages": [("user", "Hello")]})
    assert [(span.name, span.parent) for span in collected()] == [
        ("invoke_agent clerk", ""),
        ("chat test-model", "invoke_agent clerk"),
    ]


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({}, ""),
        ({"OTEL_TRACES_EXPORTER": "none"}, ""),
        ({"OTEL_TRACES_EXPORTER": "console", "OTEL_SDK_DISABLED": "true"}, ""),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, 'OTEL_TRACES_EXPORTER names "zipkin"'),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "127.0.0.1:4318"}, "OTEL_EXPORTER_OTLP_ENDPOINT must start with http://"),
    ],
)
def test_without_an_exporter_a_turn_goes_on_untraced(chat, capsys, monkeypatch, settings, told):
    monkeypatch.setitem(sys.modules, "swarm.telemetry.spans", None)  # importing it would fail
    os.environ |= settings
    assert [chat.send("Hello").status for _ in range(2)] == ["done", "done"]
    said = capsys.readouterr().err
    assert (told in said, said.count("\n")) == (True, bool(told))
