"""The providers that speak chat completions, each with the rules from its own reference."""

import json
import re

from tests.models.providers.service import CACHED, INPUT, OUTPUT, Response, Service, events, halves, require

REASONING = "Let me see."
_CALL_AND_RESULT = ("function_call", "function_call_output")


class Completions(Service):
    """A subclass has a `path`, and adds its rules in `check`."""

    reasoning = None
    fields = frozenset({"role", "content", "tool_calls", "tool_call_id", "name"})

    def error(self, status, text, **more):
        kind = "invalid_request_error" if status == 400 else "api_error"
        return Response({"error": {"message": text, "type": kind, **more}}, status=status)

    def answer(self, path, headers, body):
        require(re.fullmatch(self.path, path), "Not found", 404)
        require(headers["authorization"] == f"Bearer {self.key}" or headers["api-key"] == self.key, "Bad key", 401)
        messages, waiting = body["messages"], []
        require(body.get("tools") != [], "tools must not be empty")
        for message in messages:
            require(set(message) <= self.fields, f"property {set(message) - self.fields} is unsupported")
            if message["role"] == "tool":
                require(waiting and message["tool_call_id"] == waiting.pop(0), "A tool message must follow its call")
            else:
                require(not waiting, "An assistant message with 'tool_calls' must be followed by tool messages")
                waiting = [call["id"] for call in message.get("tool_calls", ())]
        self.check(body)
        move = self.move(
            [tool["function"]["name"] for tool in body.get("tools", ())],
            [message["content"] for message in messages if message["role"] == "user"][-1],
            [message["content"] for message in messages if message["role"] == "tool"],
        )
        return self._reply(body, move)

    def check(self, body):
        pass

    def usage(self):
        totals = {"prompt_tokens": INPUT, "completion_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
        return totals | {"prompt_tokens_details": {"cached_tokens": CACHED}}

    def last_chunks(self, body, last):
        asked = body.get("stream_options", {}).get("include_usage")
        return [last, *([last | {"choices": [], "usage": self.usage()}] if asked else [])]

    def _reply(self, body, move):
        head = {"id": "chat-1", "created": 1, "model": body["model"]}
        thought = {self.reasoning: REASONING} if self.reasoning else {}
        function = {"name": move.tool, "arguments": json.dumps(move.arguments)}
        call = {"index": 0, "id": f"call{len(self.requests):05}", "type": "function", "function": function}
        said = {"content": "", "tool_calls": [call]} if move.tool else {"content": move.text}
        finish = "tool_calls" if move.tool else "stop"
        if not body.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant"} | thought | said, "finish_reason": finish}
            return Response(head | {"object": "chat.completion", "choices": [choice], "usage": self.usage()})

        def chunk(delta, reason=None):
            choice = {"index": 0, "delta": delta, "finish_reason": reason}
            return head | {"object": "chat.completion.chunk", "choices": [choice]}

        deltas = [{"role": "assistant", "content": ""} | thought]
        deltas += [said] if move.tool else [{"content": half} for half in halves(move.text)]
        return events([*map(chunk, deltas), *self.ending(self.last_chunks(body, chunk({}, finish)))])


class DeepSeek(Completions):
    model, path, reasoning = "deepseek:deepseek-flash", "/chat/completions", "reasoning_content"
    fields = Completions.fields | {"reasoning_content"}

    @property
    def environment(self):
        return {"DEEPSEEK_API_KEY": self.key, "DEEPSEEK_API_BASE": self.url}

    def check(self, body):
        returned = all(message.get("reasoning_content") for message in body["messages"] if "tool_calls" in message)
        require(returned, "The `reasoning_content` in the thinking mode must be passed back to the API.")
        require(body.get("tool_choice") != "required", "Thinking mode does not support this tool_choice")
        require("max_completion_tokens" not in body, "DeepSeek would ignore max_completion_tokens")

    def usage(self):
        return super().usage() | {"prompt_cache_hit_tokens": CACHED, "prompt_cache_miss_tokens": INPUT - CACHED}


class Groq(Completions):
    model, path, reasoning = "groq:openai/gpt-oss-120b", "/openai/v1/chat/completions", "reasoning"
    fields = Completions.fields - {"name"} | {"reasoning"}

    @property
    def environment(self):
        return {"GROQ_API_KEY": self.key, "GROQ_API_BASE": self.url}

    def check(self, body):
        require(body.get("n", 1) == 1, "'n' : number must be at most 1")

    def last_chunks(self, body, last):
        return [last | {"x_groq": {"id": "req_1", "usage": self.usage()}}]


class Mistral(Completions):
    model, path = "mistralai:mistral-large-4", "/chat/completions"

    @property
    def environment(self):
        return {"MISTRAL_API_KEY": self.key, "MISTRAL_BASE_URL": self.url}

    def error(self, status, text):
        return Response({"object": "error", "message": text, "type": "invalid_request_error"}, status=status)

    def check(self, body):
        roles = " ".join(message["role"] for message in body["messages"])
        require("tool user" not in roles, "Unexpected role 'user' after role 'tool'")
        require(roles.endswith(("user", "tool")), "Expected last role User or Tool for serving")
        require(not {"stream_options", "max_completion_tokens"} & set(body), "Extra inputs are not permitted", 422)
        for message in body["messages"]:
            require("name" not in message or message["role"] == "tool", "name: Extra inputs are not permitted", 422)
            require(message["content"] or message.get("tool_calls"), "A message must have content or tool_calls")
            for call in message.get("tool_calls", ()):
                require(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]), "Tool call id must be a-z, A-Z, 0-9, of length 9.")

    def last_chunks(self, body, last):
        return [last | {"usage": self.usage()}]


class Azure(Completions):
    model = "azure_openai:my-deployment"
    path = r"/openai/deployments/my-deployment/chat/completions\?api-version=[\w-]+"

    @property
    def environment(self):
        return {"AZURE_OPENAI_API_KEY": self.key, "AZURE_OPENAI_ENDPOINT": self.url}

    def check(self, body):
        require("max_tokens" not in body, "'max_tokens' is not supported with this model. Use 'max_completion_tokens'.")


class AzureResponses(Azure):
    """A deployment that takes tools only on the Responses API."""

    def answer(self, path, headers, body):
        wrong_api = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses."
        require(path.startswith("/openai/responses?api-version="), wrong_api)
        require(
            body["store"] is False and "reasoning.encrypted_content" in body["include"], "The reply would be stored"
        )
        items = body["input"]
        calls, results = ([item for item in items if item.get("type") == kind] for kind in _CALL_AND_RESULT)
        require([call["call_id"] for call in calls] == [one["call_id"] for one in results], "No tool output found")
        sealed = all(item.get("encrypted_content") == "sealed" for item in items if item.get("type") == "reasoning")
        require(sealed, "Item not found. Items are not persisted when `store` is set to false.", 404)
        move = self.move(
            [tool["name"] for tool in body.get("tools", ())],
            [item["content"] for item in items if item.get("role") == "user"][-1],
            [result["output"] for result in results],
        )
        number, place = len(self.requests), {"output_index": 1, "item_id": "item"}
        thought = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
        if move.tool:
            said = {"type": "function_call", "call_id": f"call_{number}", "name": move.tool, "arguments": ""}
            delta = {"type": "response.function_call_arguments.delta", "delta": json.dumps(move.arguments)}
        else:
            said = {"type": "message", "role": "assistant", "content": []}
            delta = {"type": "response.output_text.delta", "delta": move.text, "content_index": 0}
        usage = {"input_tokens": INPUT, "output_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
        whole = {"id": "resp_1", "object": "response", "model": body["model"], "output": [], "usage": usage}
        stream = [
            {"type": "response.created", "response": whole | {"status": "in_progress"}},
            {"type": "response.output_item.added", "output_index": 0, "item": thought},
            {"type": "response.output_item.done", "output_index": 0, "item": thought | {"encrypted_content": "sealed"}},
            {"type": "response.output_item.added", "output_index": 1, "item": said | {"id": "item"}},
            delta | place,
            {"type": "response.completed", "response": whole | {"status": "completed"}},
        ]
        return events(stream, named=True)
