"""A fault is read by its status and code, and then only by the provider's own words."""

import json

import pytest

from swarm.models.faults import classify
from tests.helpers.provider import refuse


def error(message, **more):
    return {"error": {"message": message, **more}}


ECHO = {"detail": [{"loc": ["body", "x"], "msg": "Extra inputs", "input": "My prompt is too long. Invalid API key?"}]}
FAULTS = [
    (400, error("Invalid schema for function 'daily_report'."), "permanent"),
    (400, error("Unknown tool insufficient_funds or context_length_exceeded"), "permanent"),
    (400, error("Invalid value: 'the input is too long'."), "permanent"),
    (422, ECHO, "permanent"),
    (500, error("Could not call render_template"), "transient"),
    (500, error("tools param requires --jinja flag"), "permanent"),
    (500, "<html>Chat template error: input too long</html>", "transient"),
    (503, error("template error in the status page"), "transient"),
    (403, "<!DOCTYPE html><title>Blocked</title>Invalid API key", "permanent"),
    (403, error("This key may not use the model"), "key"),
    (429, error("Rate limit reached. Upgrade to raise your daily limit."), "transient"),
    (429, error("Rate limit reached for model `m` on tokens per day (TPD): Limit 100"), "credit"),
    (429, error("Rate limit exceeded: free-models-per-day. Add credits."), "credit"),
    (429, error("Request too large for gpt-6 on tokens per min"), "overflow"),
    (400, error("Your credit balance is too low"), "credit"),
    (400, error("Bad call", code="tool_use_failed", failed_generation="prompt is too long"), "transient"),
    (400, error("Provider returned error", metadata={"raw": json.dumps(error("prompt is too long"))}), "overflow"),
    (400, error(f"AnthropicException - {json.dumps(error('prompt is too long'))}"), "overflow"),
    (400, "An error occurred (throttlingException) when calling ConverseStream: Too many tokens: wait", "transient"),
    (None, error("No", type="invalid_request_error"), "permanent"),
    (None, error("The invalid_request tool broke", type="overloaded_error"), "transient"),
]


@pytest.mark.parametrize(("status", "body", "sort"), FAULTS)
def test_a_fault_means_the_same_as_data_as_json_and_as_a_clients_text(status, body, sort):
    forms = [body, body if isinstance(body, str) else json.dumps(body), f"Error code: {status} - {body}"]
    assert [classify(status, form).sort for form in forms] == [sort] * 3
    assert classify(status, forms[-1]).said == forms[-1]


def test_a_proxys_page_is_not_blamed_on_the_key():
    assert "proxy or firewall" in str(classify(403, "<html><style>p {color: red}</style>Denied</html>"))


@pytest.mark.parametrize(
    "words",
    [
        "Unknown tool get_stream_options",
        "Invalid schema for function 'f': 'stream_options' is not a type",
        'Cannot serve {"model": "m", "stream_options": {"include_usage": true}}',
        "<html>stream_options</html>",
    ],
)
def test_no_part_is_dropped_for_a_word_that_a_refusal_only_quotes(chat, provider, words):
    provider.script(front=[refuse(400, words)])
    assert (chat.send("Hi").status, len(provider.requests)) == ("failed", 1)
