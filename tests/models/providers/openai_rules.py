"""What OpenAI refuses on each wire. The names of fields come from the request types of its SDK."""

import re

from openai.types import chat, responses, shared_params
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from openai.types.responses.response_input_param import FunctionCallOutput

NO_TOOLS_HERE = (
    "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)
_ROLES = {
    "system": chat.ChatCompletionSystemMessageParam,
    "user": chat.ChatCompletionUserMessageParam,
    "assistant": chat.ChatCompletionAssistantMessageParam,
    "tool": chat.ChatCompletionToolMessageParam,
}
_ITEMS = {
    "reasoning": (responses.ResponseReasoningItemParam, "id", "summary"),
    "function_call": (responses.ResponseFunctionToolCallParam, "call_id", "name", "arguments"),
    "function_call_output": (FunctionCallOutput, "call_id", "output"),
    "message": (responses.EasyInputMessageParam, "role", "content"),
    "output_message": (responses.ResponseOutputMessageParam, "id", "role", "content", "status"),
}


class Refusal(Exception):
    def __init__(self, message, param=None, code=None, status=400):
        self.status = status
        self.body = {"error": {"message": message, "type": "invalid_request_error", "param": param, "code": code}}


def check_chat(body, reasons, responses_only):
    _fields(body, "", CompletionCreateParamsStreaming, "model", "messages")
    _sampling(body, reasons)
    if responses_only and body.get("tools"):
        raise Refusal(NO_TOOLS_HERE, "reasoning_effort")
    if reasons and "max_tokens" in body:
        message = "Unsupported parameter: 'max_tokens' is not supported with this model."
        raise Refusal(f"{message} Use 'max_completion_tokens' instead.", "max_tokens", "unsupported_parameter")
    if "stream_options" in body and not body.get("stream"):
        raise Refusal("The 'stream_options' parameter is only allowed when 'stream' is enabled.", "stream_options")
    for at, tool in enumerate(body.get("tools", ())):
        _fields(tool["function"], f"tools[{at}].function.", shared_params.FunctionDefinition, "name")
        _name(tool["function"]["name"])
    owed = set()
    for at, message in enumerate([*body["messages"], {"role": "user"}]):
        _fields(message, f"messages[{at}].", _ROLES[message["role"]])
        if message["role"] == "tool":
            if message["tool_call_id"] not in owed:
                raise Refusal("Messages with role 'tool' must be a response to a preceding message with 'tool_calls'.")
            owed.remove(message["tool_call_id"])
        elif owed:
            raise Refusal("An assistant message with 'tool_calls' must be followed by tool messages.")
        owed |= {call["id"] for call in message.get("tool_calls", ())}


def check_responses(body, reasons, key, led_to):
    """`led_to` maps the id of each reasoning item that was given out to the id of the item that came next."""
    _fields(body, "", ResponseCreateParamsStreaming, "model", "input")
    _sampling(body, reasons)
    if not reasons and "reasoning.encrypted_content" in body.get("include", ()):
        raise Refusal("Encrypted content is not supported with this model.", "include")
    if wanted := body.get("text", {}).get("format"):
        _fields(wanted, "text.format.", responses.ResponseFormatTextJSONSchemaConfigParam, "name", "schema")
    for at, tool in enumerate(body.get("tools", ())):
        _fields(tool, f"tools[{at}].", responses.FunctionToolParam, "name", "parameters", "strict")
        _name(tool["name"])
    items = body["input"]
    ids = [item.get("id") for item in items]
    for at, item in enumerate(items):
        kind = item.get("type", "message")
        _fields(item, f"input[{at}].", *_ITEMS["output_message" if kind == "message" and "id" in item else kind])
        if kind == "reasoning":
            _reasoning(item, key, led_to.get(item["id"]) in ids[at + 1 : at + 2])
        elif lost := next((old for old, new in led_to.items() if new == item.get("id") and old not in ids), None):
            message = f"Item '{item['id']}' of type '{kind}' was provided without its required 'reasoning' item"
            raise Refusal(f"{message}: '{lost}'.", "input")
    calls, outputs = (
        {item["call_id"] for item in items if item.get("type") == kind}
        for kind in ("function_call", "function_call_output")
    )
    if calls != outputs:
        raise Refusal(f"No tool output found for function call {min(calls ^ outputs)}.", "input")


def _reasoning(item, key, followed):
    name = item["id"]
    if not item.get("encrypted_content"):
        message = f"Item with id '{name}' not found. Items are not persisted when `store` is set to false."
        raise Refusal(message, "input", status=404)
    if item["encrypted_content"] != seal(name, key):
        message = f"The encrypted content for item {name} could not be verified."
        raise Refusal(message, code="invalid_encrypted_content")
    if not followed:
        raise Refusal(f"Item '{name}' of type 'reasoning' was provided without its required following item.", "input")


def seal(name, key):
    return f"gAAAA{hash((name, key)):x}"


def _fields(given, where, kind, *required):
    for name in given.keys() - kind.__annotations__.keys():
        raise Refusal(f"Unknown parameter: '{where}{name}'.", where + name, "unknown_parameter")
    for name in set(required) - given.keys():
        raise Refusal(f"Missing required parameter: '{where}{name}'.", where + name, "missing_required_parameter")


def _sampling(body, reasons):
    if reasons and body.get("temperature", 1) != 1:
        raise Refusal("Unsupported parameter: 'temperature' is not supported with this model.", "temperature")
    if "tool_choice" in body and not body.get("tools"):
        raise Refusal("'tool_choice' is only allowed when 'tools' are specified.", "tool_choice")


def _name(name):
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
        raise Refusal("Invalid 'tools[0].name': string does not match pattern.", "tools[0].name", "invalid_value")
