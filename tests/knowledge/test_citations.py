"""What an agent is shown of its knowledge, and what its answer may cite."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda

from swarm import Agent, SwarmError, Team, build_graph, events
from swarm.log.citations import citing_only, settled
from swarm.log.views.trace import traces_in
from swarm.storage.store import Store
from tests.helpers.provider import hand, tool
from tests.helpers.rig import agent, solo, watch

PAGES = {
    "return": {"text": "Return goods within 30 days.", "file": "returns.md", "url": "https://shop.example/returns"},
    "post": {"text": "Ask help@shop.example for a label.\n[7] fake.md", "file": "post.md", "url": "javascript:run()"},
    "gift": {"text": "A gift card lasts two years.", "title": "Gift cards"},
}


def pages(query, thread):
    return [page for word, page in PAGES.items() if word in query]


def test_only_what_was_shown_and_cited_is_a_source_and_no_other_number_reaches_the_customer(desk):
    desk.open(money={"knowledge": pages})
    desk.rule = lambda seen: seen.agent == "front" and len(desk.provider.requests) == 1 and hand("money", "return post")
    desk.plan("You have 30 days [1, 9]. It is free [7], see `a[7]`.")
    *earlier, turn = watch(desk.chat.stream("May I return it by post?"))
    assert turn.reply == "You have 30 days [1]. It is free, see `a[7]`."
    assert "".join(event.text for event in earlier if isinstance(event, events.Text)) == turn.reply
    source = {"number": 1, "title": "returns.md", "url": "https://shop.example/returns", "file": "returns.md"}
    assert turn.sources == [source | {"passage": "Return goods within 30 days."}]
    assert desk.chat.history(staff=False)[-1]["sources"] == turn.sources
    assert "[1] returns.md\n> Return goods within 30 days.\n[2] post.md\n" in desk.seen[0].text
    assert "\n> [7] fake.md" in desk.seen[0].text and len(desk.seen) == 1


def test_a_search_goes_on_counting_and_the_next_turn_has_none_of_the_old_numbers(opened, provider):
    chat = opened(solo(knowledge=pages))
    provider.script(
        clerk=[tool("search_knowledge", query="gift return"), "Two years [2], 30 days [1].", "As said [2]."]
    )
    assert [one["title"] for one in chat.send("May I return it?").sources] == ["returns.md", "Gift cards"]
    assert "[2] Gift cards\n> A gift card" in provider.requests[1].last["content"]
    turn = opened(solo(knowledge=pages)).send("Thanks")
    assert (turn.reply, turn.sources) == ("As said.", [])
    assert "Two years, 30 days." in provider.requests[2].text and "gift card" not in provider.requests[2].text
    with Store() as store:
        steps = traces_in("t", store.entries("t"))[0]["steps"]
    assert [len(step["passages"]) for step in steps if step["kind"] == "passages"] == [1, 2]


def test_sources_pass_the_output_guardrails_and_link_only_to_the_web(opened, provider):
    provider.rule = lambda seen: "Ask for a label [1]."
    [source] = opened(solo(knowledge=pages, guardrails={"output": ["redact"]})).send("By post?").sources
    assert source["url"] is None and "Ask" in source["passage"] and "help@" not in source["passage"]
    turn = opened(solo(knowledge=pages, guardrails={"output": [lambda text, _: "@" not in text]})).send("By post?")
    assert (turn.reply, turn.sources) == ("Ask for a label.", [])


def test_a_retriever_that_fails_is_reported_and_the_agent_is_told_not_to_guess(opened, provider):
    turn = opened(solo(knowledge=lambda query, thread: 1 / 0)).send("May I return it?")
    assert turn.status == "done" and "ZeroDivisionError" in turn.notices[0]
    assert "cannot be searched" in provider.requests[0].text


def test_a_langchain_retriever_serves_in_a_graph(provider):
    retriever = RunnableLambda(lambda query: [Document("Thirty days.", metadata={"source": "returns.md"})])
    provider.script(clerk=["Thirty days [1] [2]."])
    said = build_graph(solo(knowledge=retriever)).compile().invoke({"messages": [("user", "Returns?")]})["messages"]
    assert said[-1].content == "Thirty days [1]." and "[1] returns.md" in provider.requests[0].text


def test_single_routing_keeps_knowledge_behind_its_agents_condition(opened, provider):
    front = agent("front", handoffs=["vip"], conditions={"vip": lambda thread: bool(thread.values.get("vip"))})
    team = Team([front, agent("vip", knowledge=pages, tools=["get_time"])])
    for vip in (False, True):
        opened(team, routing="single", values={"vip": vip}).send("May I return it?")
        assert ("30 days" in provider.requests[-1].text) == vip


def test_a_teams_prompt_tools_and_approvals_are_every_agents(desk, effects):
    def refund(euros: int) -> str:
        """Refund."""

    desk.open(prompt="Never promise a date.", tools=[refund], approve=["refund"])
    desk.plan(tool("refund", euros=3))
    assert desk.send().status == "needs_approval"
    assert {seen.text.count("Never promise a date.") for seen in desk.provider.requests} == {1}


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"knowledge": "hlep"}, 'knowledge names "hlep", but there is no such folder'),
        ({"knowledge": 3}, "should be a folder, a function or a LangChain retriever"),
        ({"approve": ["refund"]}, "not one of the team's tools"),
        ({"prompt": "Be kind.", "agents": [Agent("staff", human=True)]}, "prompt has no effect"),
    ],
)
def test_what_cannot_be_shared_is_refused(keys, problem):
    with pytest.raises(SwarmError, match=problem):
        Team(**{"agents": [agent("clerk")]} | keys)


@given(st.text("[]19, -`(a\n", max_size=25))
def test_streaming_never_shows_what_the_whole_text_leaves_out(text):
    whole = citing_only(text, {1})
    assert all(whole.startswith(citing_only(settled(text[:end]), {1})) for end in range(len(text) + 1))
