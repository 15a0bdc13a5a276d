"""Gemini's generateContent API, after its reference, its page on thought signatures and `google-genai`'s types."""

import base64
import json
import re

from tests.models.providers.service import CACHED, INPUT, OUTPUT, THINKING, Response, Service, events, halves, require

SIGNATURE = base64.b64encode(b"signed by gemini").decode()
_SKIPS = ("skip_thought_signature_validator", base64.b64encode(b"skip_thought_signature_validator").decode())
_STATUS = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}


def _of(kind, contents):
    return [part[kind] for content in contents for part in content["parts"] if kind in part]


class Gemini(Service):
    model = "google_genai:gemini-3-flash-preview"

    @property
    def environment(self):
        return {"GEMINI_API_KEY": self.key, "GOOGLE_GEMINI_BASE_URL": self.url}

    def error(self, status, text, *details):
        error = {"code": status, "message": text, "status": _STATUS.get(status, "UNAVAILABLE"), "details": details}
        return Response({"error": error}, status=status)

    def answer(self, path, headers, body):
        require(re.match(r"/v1beta/models/[^/:]+:(streamG|g)enerateContent", path), "Not found", 404)
        require(headers["x-goog-api-key"] == self.key, "API key not valid. Please pass a valid API key.")
        contents = body["contents"]
        self._check(contents)
        move = self.move(
            [function["name"] for tool in body.get("tools", ()) for function in tool["functionDeclarations"]],
            _of("text", [content for content in contents if content["role"] == "user"])[-1],
            [str(*result["response"].values()) for result in _of("functionResponse", contents)],
        )
        parts = [{"text": half} for half in halves(move.text)]
        if move.tool:  # with no id
            parts = [{"functionCall": {"name": move.tool, "args": move.arguments}, "thoughtSignature": SIGNATURE}]
        usage = {"promptTokenCount": INPUT, "cachedContentTokenCount": CACHED, "totalTokenCount": INPUT + OUTPUT}
        usage |= {"candidatesTokenCount": OUTPUT - THINKING, "thoughtsTokenCount": THINKING}

        def chunk(parts, **more):
            return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}], "usageMetadata": usage}

        if "streamGenerateContent" not in path:
            return Response(chunk(parts, finishReason="STOP"))
        return events([chunk([part]) for part in parts] + self.ending([chunk([{"text": ""}], finishReason="STOP")]))

    def _check(self, contents):
        require(contents[0]["role"] == contents[-1]["role"] == "user", "Requests must end with a user turn.")
        turn = max(at for at, content in enumerate(contents) if content["role"] == "user" and _of("text", [content]))
        waiting = []
        for at, content in enumerate(contents):
            require(content["parts"], "contents.parts must not be empty.")
            results = [result["name"] for result in _of("functionResponse", [content])]
            require(results == waiting, "A function response turn must come immediately after a function call turn.")
            calls = [part for part in content["parts"] if "functionCall" in part]
            waiting = [part["functionCall"]["name"] for part in calls]
            if calls and at > turn:
                signed = calls[0].get("thoughtSignature") in (SIGNATURE, *_SKIPS)
                require(signed, f"Function call is missing a thought_signature: {json.dumps(waiting)}")
