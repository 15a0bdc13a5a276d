import asyncio

import pytest

from swarm.support.errors import ToolError
from swarm.tools.builtin import get_weather, search, service
from tests.helpers.services import TAVILY_KEY

either_tool = pytest.mark.parametrize("tool", [get_weather, search])


pytestmark = pytest.mark.usefixtures("services")


def call(tool, *arguments):
    return asyncio.run(tool(*arguments))


def test_weather_is_for_the_qualified_place_now_and_the_next_days(services):
    title, now, *days = call(get_weather, "Paris, Texas").splitlines()
    assert title == "Weather in Paris, Texas, United States (from Open-Meteo.com)"
    assert now == "Now: partly cloudy, 19°C (66°F), humidity 60%, wind 11 km/h."
    assert [day.split(": ")[1] for day in days] == [
        "light rain, 14 to 22°C (57 to 71°F), 70% chance of precipitation."
    ] * 3
    assert days[1].startswith("Tomorrow, ")
    assert round(float(services.requests[0].query["longitude"])) == -96


def test_a_countrys_weather_is_its_capitals():
    assert "Weather in Canberra" in call(get_weather, "Australia")


@pytest.mark.parametrize(("asked", "sent"), [(0, "1"), (-4, "1"), (7, "7"), (400, "16")])
def test_days_are_kept_within_what_the_service_offers(services, asked, sent):
    assert ("no forecast beyond" in call(get_weather, "Oslo", asked)) == (asked > 16)
    assert services.requests[0].query["forecast_days"] == sent


@pytest.mark.parametrize(("city", "reason"), [("", "No city"), ("Xyzzyq", "No place"), ("Bali", "is a region")])
def test_no_weather_is_fetched_without_a_city(services, city, reason):
    with pytest.raises(ToolError, match=reason):
        call(get_weather, city)
    assert not services.requests


def test_missing_readings_are_left_out_and_zero_is_kept(services):
    current = {"weather_code": None, "temperature_2m": -0.2, "relative_humidity_2m": None, "wind_speed_10m": 0}
    names = ["weather_code", "temperature_2m_min", "temperature_2m_max", "precipitation_probability_max"]
    services.reply_next(200, {"current": current, "daily": {"time": ["2030-01-01"]} | {n: [None] for n in names}})
    assert call(get_weather, "Oslo").splitlines()[1:] == [
        "Now: 0°C (32°F), wind 0 km/h.",
        "Today, Tuesday 1 January: no data.",
    ]


def test_results_come_by_rank_with_their_urls():
    first, second = call(search, "analytical engine").split("\n\n")
    assert first.startswith("Analytical Engine\n")
    assert second.endswith("Source: https://en.wikipedia.org/wiki/Ada_Lovelace")


def test_a_query_stays_one_parameter(services):
    query = "AT&T #1 &action=edit 北京"
    assert call(search, query).startswith("Nothing was found")
    assert (services.requests[0].query["gsrsearch"], services.requests[0].query["action"]) == (query, "query")


def test_long_articles_and_queries_are_cut(services):
    services.articles["Saga"] = "A long tale. " * 500
    assert len(call(search, "saga " * 500)) < 800
    assert len(services.requests[0].query["gsrsearch"]) <= 300


def test_an_empty_query_is_not_sent(services):
    with pytest.raises(ToolError, match="empty"):
        call(search, " \n")
    assert not services.requests


def test_tavily_is_used_when_its_key_is_set(services, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", TAVILY_KEY + "\n")
    assert "5,895 metres.\nSource: https://" in call(search, "Kilimanjaro")
    assert services.requests[0].path == "/search"


@pytest.mark.parametrize("key", ["tvly-secret", "tvly-secret\nX: y", "tvly-secreté"])
def test_the_key_is_in_no_message(services, monkeypatch, key):
    monkeypatch.setenv("TAVILY_API_KEY", key)
    services.reply_next(401, {"detail": {"error": f"{key} is not valid"}})
    with pytest.raises(ToolError, match=r"API.(key|KEY)") as caught:
        call(search, "bees")
    assert "secret" not in str(caught.value)


@either_tool
@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (400, {"error": True, "reason": "Bad latitude"}, "refused the request .HTTP 400.: Bad latitude"),
        (200, {"error": {"code": "busy", "info": "Search is too busy"}}, "Search is too busy"),
        (429, b"", "too many requests"),
        (503, b"<html>down</html>", "is unavailable"),
        (200, b"<html>Sign in to the wifi</html>", "could not be read"),
        (200, [], "could not be read"),
        (200, {}, "could not be read"),
        (200, {"current": 1, "query": {"pages": [3]}}, "could not be read"),
    ],
)
def test_a_bad_reply_is_an_error_in_plain_words(services, tool, status, body, message):
    services.reply_next(status, body)
    with pytest.raises(ToolError, match=message):
        call(tool, "Oslo")


@either_tool
def test_a_service_that_is_down_is_said_to_be_unreachable(services, tool):
    services.close()
    with pytest.raises(ToolError, match="is unreachable"):
        call(tool, "Oslo")


@either_tool
def test_a_silent_service_is_given_up_on(services, monkeypatch, tool):
    monkeypatch.setattr(service, "TIMEOUT", 0.2)
    services.hang_next()
    with pytest.raises(ToolError, match="did not answer"):
        call(tool, "Oslo")


@pytest.mark.parametrize("url", ["127.0.0.1:9", "http://", "http://127.0.0.1:port"])
def test_a_bad_url_names_its_variable(monkeypatch, url):
    monkeypatch.setenv("SWARM_SEARCH_URL", url)
    with pytest.raises(ToolError, match="SWARM_SEARCH_URL is not a URL"):
        call(search, "bees")


@pytest.mark.parametrize("ending", ["/", "/v1/forecast"])
def test_the_url_may_end_in_a_slash_or_the_endpoint(services, monkeypatch, ending):
    monkeypatch.setenv("SWARM_WEATHER_URL", services.url + ending)
    assert "Now: " in call(get_weather, "Oslo")


def test_wikipedia_is_given_the_contact_and_its_limit_names_the_setting(services, monkeypatch):
    services.reply_next(429, b"")
    with pytest.raises(ToolError, match=r"too many requests.*SWARM_CONTACT"):
        call(search, "bees")
    monkeypatch.setenv("SWARM_CONTACT", "ops@example.org")
    call(search, "bees")
    call(get_weather, "Oslo")
    assert ["(ops@example.org)" in seen.headers["User-Agent"] for seen in services.requests] == [False, True, False]
    monkeypatch.setenv("SWARM_CONTACT", "two\nlines")
    with pytest.raises(ToolError, match="SWARM_CONTACT must be"):
        call(search, "bees")


def test_an_open_meteo_key_is_sent_and_never_shown(services, monkeypatch):
    monkeypatch.setenv("OPEN_METEO_API_KEY", "paid-key")
    services.reply_next(400, {"error": True, "reason": "The key paid-key is invalid"})
    with pytest.raises(ToolError, match=r"The key \[key\] is invalid"):
        call(get_weather, "Oslo")
    assert services.requests[0].query["apikey"] == "paid-key"


def test_wikipedia_is_not_sent_tavilys_key(services, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", TAVILY_KEY)
    monkeypatch.setattr("swarm.tools.builtin.web_search.WIKIPEDIA_DOMAIN", "127.0.0.1")
    assert "5,895 metres" in call(search, "Kilimanjaro")
    assert (services.requests[0].path, services.requests[0].headers["Authorization"]) == ("/w/api.php", None)
