"""A desk's services, and how one is chosen, with a judge and an encoder that have no opinion of their own."""

from types import SimpleNamespace

import numpy as np
import pytest

from swarm.models.briefing import Briefing, Exchange, Profile, Sample, Step
from swarm.models.embedded.desk.menu import menu_of
from swarm.models.embedded.desk.services import OFF_TOPIC, services_of
from swarm.models.embedded.desk.serving import search_calls, topic_calls, words_for
from swarm.models.embedded.figures import names_only
from swarm.models.embedded.judging import Intent
from swarm.models.embedded.tool import Call, tools_of

PAGES = ["Loans › Renewing\nA book can be renewed twice.", "Visits › Parking\nParking is free."]


def tool(name, description="", **parameters):
    schema = {"properties": parameters, "required": [*parameters]}
    return SimpleNamespace(name=name, description=description, parameters=schema)


FRONT = Profile("front", "Greets.", tools=(tool("sign_in", pin={}),), has_knowledge=True)
LOANS = Profile(
    "loans",
    "Sees to loans.",
    (Sample("Keep the atlas for me a while longer", "renew", {"loan": "L12"}),),
    tools=(
        tool("list_loans", "List the member's loans."),
        tool("renew", "Renew a loan.", loan={}),
        tool("get_rule", "Look up a rule.", topic={"enum": ["fines", "late_returns"]}),
    ),
)
STAFF = Profile("staff", "A person.", is_person=True)
EVERYONE = ["front", "loans", "staff"]


class Encoder:
    """Finds a text like itself, and like no other."""

    def __init__(self):
        self.seen = {}

    def embed(self, texts):
        return np.eye(200)[[self.seen.setdefault(text, len(self.seen)) for text in texts]]


def judge(odds=None, ordered=True):
    return SimpleNamespace(
        changes_something=lambda tool: tool.name == "renew",
        is_user=lambda noun: noun == "member",
        headings=lambda lesson, headings, *case: dict.fromkeys(headings, -10) | (odds or {}),
        intents=lambda text: dict.fromkeys(Intent, 0),
        intends=lambda text, *intents: 0,
        is_ordered=lambda *case: 1 if ordered else -1,
    )


def briefing(me=FRONT, team=(FRONT, LOANS, STAFF), history=(), pages=PAGES, **given):
    others = tuple(one for one in team if one is not me)
    return Briefing(me, "", others, history, Exchange(""), contents=lambda one: pages * one.has_knowledge, **given)


def services(**given):
    return {one.heading: one for one in services_of(judge(), briefing(**given), [], "sign_in")}


def menu(judge, me=FRONT, context=4096, identifier="sign_in", **given):
    language = SimpleNamespace(clip=lambda text, limit: text, encode=str.split, context=context)
    return menu_of(Encoder(), language, judge, briefing(me, **given), tools_of(me), identifier)


def chosen(menu, request="a request", agents=EVERYONE):
    return [(service.agent, service.heading) for service, _ in menu.parts(request, agents)]


def test_each_tool_topic_page_and_person_is_a_service_but_not_the_tool_that_identifies():
    assert [(one.kind, heading) for heading, one in services().items() if one.agent] == [
        ("page", "renewing (help page)"),
        ("page", "parking (help page)"),
        ("lookup", "list loans"),
        ("action", "renew"),
        ("topic", "fines (get rule)"),
        ("topic", "late returns (get rule)"),
        ("person", "staff"),
    ]
    assert services()["list loans"].examples == ("List my loans.",)


def test_knowledge_that_is_not_listed_and_an_agent_with_unseen_tools_are_one_service_each():
    remote = Profile("post", "Sends mail.", tools=(tool("stamp"),), has_mcp_tools=True)
    found = services(team=(FRONT, remote), pages=[])
    assert [one.kind for one in found.values() if one.agent] == ["pages", "lookup", "agent"]


def test_all_agents_of_a_team_share_one_lesson_in_which_every_heading_is_used():
    lesson = menu(judge()).lesson
    assert lesson == menu(judge(), me=LOANS).lesson
    assert all(f"Heading: {heading}" in lesson for heading in services())


def test_there_is_no_menu_for_a_team_that_is_no_desk_or_is_too_large_to_read():
    assert menu(judge(), me=LOANS, team=(LOANS,), identifier="") is None
    assert menu(judge(), context=350) is None


def test_an_action_that_was_not_ordered_gives_way_to_the_next_service():
    odds = {"renew": 0, "renewing (help page)": -1}
    assert chosen(menu(judge(odds))) == [("loans", "renew")]
    assert chosen(menu(judge(odds, ordered=False))) == [("front", "renewing (help page)")]


def test_a_request_that_is_plainly_for_an_agent_out_of_reach_gets_no_other_service():
    assert chosen(menu(judge({"list loans": 0})), agents=["front"]) == []
    close = judge({"list loans": 0, "parking (help page)": -1})
    assert chosen(menu(close), agents=["front"]) == [("front", "parking (help page)")]


def test_a_code_of_its_own_form_and_the_last_turn_each_decide_a_tie():
    tie = judge({"renew": 0, "fines (get rule)": 0, "parking (help page)": 0})
    assert chosen(menu(tie), "what about L7") == [("loans", "renew")]
    rule = Exchange("any fines?", (Step("loans", "result", "None.", "get_rule", {"topic": "fines"}),))
    assert chosen(menu(tie, history=(rule,))) == [("loans", "fines (get rule)")]


def test_a_request_that_is_an_agent_s_example_goes_to_no_other_agent():
    assert chosen(menu(judge({"staff": 0})), LOANS.examples[0].user) == [("loans", "renew")]


def test_a_topic_is_looked_up_once():
    topic = [services()["late returns (get rule)"]]
    assert topic_calls(topic, []) == [Call("get_rule", {"topic": "late_returns"})]
    assert topic_calls(topic, [Step("loans", "closed", "No.", "get_rule", {"topic": "late_returns"})]) == []


def test_a_page_is_searched_for_only_if_the_turn_s_lookup_missed_it():
    page = [services()["parking (help page)"]]
    assert search_calls(page, briefing(passages=((1, PAGES[1]),))) == []
    missed = briefing(passages=((1, PAGES[0]),))
    assert search_calls(page, missed) == [Call("search_knowledge", {"query": "Parking is free."})]


@pytest.mark.parametrize(
    ("sentence", "known"),
    [("Welcome to Elm Street, I am glad.", True), ("You fly to New York.", False), ("I am [Your Name].", False)],
)
def test_small_talk_may_name_only_what_the_agent_was_told(sentence, known):
    assert names_only(sentence, "You work at elm street.") is known


@pytest.mark.parametrize(("identified", "answer"), [(None, "words"), (Step("front", "result", "Known."), "no deed")])
def test_a_person_in_the_team_does_not_stop_an_agent_from_writing_what_it_is_told_to(identified, answer):
    answerer = SimpleNamespace(
        briefing=briefing(LOANS, (LOANS, STAFF), identified=identified),
        conversation=SimpleNamespace(request="write a note"),
        judge=SimpleNamespace(intends=lambda text, intent: 5 if intent is Intent.ACTION else -5),
        can_act=True,
        talk=lambda: ["words"],
        no_deed=lambda: "no deed",
    )
    assert words_for([OFF_TOPIC], answerer) == [answer]
