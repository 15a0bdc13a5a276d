"""Loopback stand-ins for Open-Meteo, Wikipedia and Tavily, for tests and benchmarks.

    with Services() as services:
        os.environ.update(services.environment)

The weather is made up from the coordinates, and searches run over `services.articles`.
"""

import json
import re
import threading
from dataclasses import dataclass
from datetime import date, timedelta
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

TAVILY_KEY = "tvly-stand-in-key"
ARTICLES = {
    "Ada Lovelace": "Ada Lovelace (1815 to 1852) was an English mathematician who wrote on the Analytical Engine.",
    "Analytical Engine": "The Analytical Engine was a mechanical computer that Charles Babbage designed in 1837.",
    "Honey bee": "Honey bees live in colonies of up to 60,000 and tell each other where flowers are by dancing.",
    "Mount Kilimanjaro": "Mount Kilimanjaro, a volcano in Tanzania, is Africa's highest mountain at 5,895 metres.",
    "Photosynthesis": "Photosynthesis is how plants turn light, water and carbon dioxide into sugar and oxygen.",
}
VARIABLES = {
    "current": {"weather_code": 2, "temperature_2m": None, "relative_humidity_2m": 60, "wind_speed_10m": 11.2},
    "daily": {
        "weather_code": 61,
        "temperature_2m_min": None,
        "temperature_2m_max": None,
        "precipitation_probability_max": 70,
    },
}


@dataclass
class Request:
    path: str
    query: dict
    headers: Message
    body: dict | None


class Services:
    def __init__(self, articles=ARTICLES):
        self.articles = dict(articles)
        self.requests = []
        self._scripted = []
        self._closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.services = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {"SWARM_WEATHER_URL": self.url, "SWARM_SEARCH_URL": self.url, "TAVILY_API_KEY": ""}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def reply_next(self, status, body):
        """Answers the next request with this JSON value, or with these bytes."""
        self._scripted.append((status, body))

    def hang_next(self):
        self._scripted.append(None)

    def answer(self, request):
        self.requests.append(request)
        if self._scripted:
            if (reply := self._scripted.pop(0)) is None:
                self._closed.wait()
            return reply
        routes = {"/v1/forecast": self._forecast, "/w/api.php": self._wikipedia, "/search": self._tavily}
        return (
            routes[request.path](request) if request.path in routes else (404, {"error": True, "reason": "Not Found"})
        )

    def _forecast(self, request):
        days = int(request.query.get("forecast_days", 7))
        if not 0 <= days <= 16:
            return 400, {"error": True, "reason": "Forecast days is invalid. Allowed range 0 to 16."}
        warmth = round(30 - abs(float(request.query["latitude"])) / 3, 1)
        temperatures = {"temperature_2m": warmth, "temperature_2m_min": warmth - 5, "temperature_2m_max": warmth + 3}
        reply = {"current": {}, "daily": {"time": [str(date.today() + timedelta(days=n)) for n in range(days)]}}
        for block, known in VARIABLES.items():
            for name in request.query[block].split(","):
                if name not in known:
                    return 400, {"error": True, "reason": f"Invalid String value {name}"}
                value = temperatures.get(name, known[name])
                reply[block][name] = [value] * days if block == "daily" else value
        return 200, reply

    def _matches(self, query, limit):
        def score(title):
            words = set(re.findall(r"\w{4,}", query.lower()))
            return sum(2 * (word in title.lower()) + (word in self.articles[title].lower()) for word in words)

        titles = sorted(filter(score, self.articles), key=score, reverse=True)[:limit]
        return [(t, self.articles[t], f"https://en.wikipedia.org/wiki/{quote(t.replace(' ', '_'))}") for t in titles]

    def _wikipedia(self, request):
        if request.headers.get("User-Agent", "python").startswith("python"):
            return 403, b"Please set a user-agent."
        found = self._matches(request.query["gsrsearch"], int(request.query["gsrlimit"]))
        pages = [{"title": t, "index": n, "extract": text, "fullurl": url} for n, (t, text, url) in enumerate(found, 1)]
        # Wikipedia does not send pages in the order of their rank either.
        return 200, {"batchcomplete": True} | ({"query": {"pages": pages[::-1]}} if pages else {})

    def _tavily(self, request):
        if request.headers.get("Authorization") != f"Bearer {TAVILY_KEY}":
            return 401, {"detail": {"error": "Unauthorized: missing or invalid API key."}}
        found = self._matches(request.body["query"], request.body["max_results"])
        return 200, {"results": [{"title": title, "content": text, "url": url} for title, text, url in found]}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(url.path, dict(parse_qsl(url.query)), self.headers, json.loads(sent) if sent else None)
        if reply := self.server.services.answer(request):
            status, body = reply
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass
