"""Ollama's /api/chat, after its API page and the `ollama` package's types."""

import json

from tests.models.providers.service import INPUT, OUTPUT, Response, Service, halves, require


class Ollama(Service):
    model = "ollama:qwen3:8b"

    @property
    def environment(self):
        return {"OLLAMA_HOST": self.url, "OLLAMA_API_KEY": self.key}

    def error(self, status, text):
        return Response({"error": text}, status=status)

    def answer(self, path, headers, body):
        require(path == "/api/chat", "404 page not found", 404)
        messages = body["messages"]
        room = body.get("options", {}).get("num_ctx", 4096)
        while len(json.dumps(messages)) // 4 > room and len(messages) > 1:  # it drops the oldest, and says nothing
            messages = [messages[0], *messages[2:]]
        asked = [message["content"] for message in messages if message["role"] == "user"]
        require(asked, "no user query found in messages", 500)
        calls = [call["function"] for message in messages for call in message.get("tool_calls", ())]
        require(all(isinstance(call["arguments"], dict) for call in calls), "cannot unmarshal string into arguments")
        move = self.move(
            [tool["function"]["name"] for tool in body.get("tools", ())],
            asked[-1],
            [message["content"] for message in messages if message["role"] == "tool"],
        )
        said = {"content": move.text}
        if move.tool:
            said["tool_calls"] = [{"function": {"name": move.tool, "arguments": move.arguments}}]
        done = {"done": True, "done_reason": "stop", "prompt_eval_count": INPUT, "eval_count": OUTPUT}

        def line(message, **more):
            message = {"role": "assistant", "content": ""} | message
            return json.dumps({"model": body["model"], "message": message, "done": False} | more) + "\n"

        if not body.get("stream", True):
            return Response(line(said, **done))
        pieces = [{"thinking": "Hmm."}] * (body.get("think") is not False)
        pieces += [said] if move.tool else [{"content": half} for half in halves(move.text)]
        return Response("".join([*map(line, pieces), *self.ending([line({}, **done)])]), "application/x-ndjson")
