"""Labels, and a router that learns from them. An encoder that counts words stands in, except where marked."""

import json
from pathlib import Path

import pytest

from swarm import compare, load_team, open_chat
from swarm.graph.audit import audit
from swarm.learning.learn import learn
from swarm.learning.samples import from_threads
from swarm.storage.labels import Verdict, verdicts_in
from swarm.storage.store import Store
from swarm.support.errors import UsageError
from swarm.testing import ScriptedModel, transfer
from tests.helpers import word_encoder

TOPICS = {"post": ["parcel", "courier", "tracking"], "money": ["invoice", "refund", "charge"]}
FORMS = ["my {} is late", "about the {}", "help with a {}", "what of that {}"]
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def write_team(front="", encoder=None):
    encoder = encoder or word_encoder.install(str([TOPICS, FORMS, "gizmo broke thanks"]), Path("words").absolute())
    Path("team.toml").write_text(
        f'fast_routing = true\nembedding_model = "{encoder}"\nring = ["post", "money"]\n'
        f'[agents.front]\nhandoffs = ["post", "money"]\n{front}\n[agents.post]\n[agents.money]\n'
    )
    return load_team("team.toml")


def write_cases(turns):
    lines = (
        json.dumps({"turns": [{"user": text, "agent": agent}, {"user": "thanks", "agent": agent}]})
        for text, agent in turns
    )
    Path("cases.jsonl").write_text("\n".join(lines))


def usual_cases():
    write_cases((form.format(word), agent) for agent, words in TOPICS.items() for word in words for form in FORMS)


def talk(thread=None, **script):
    model = ScriptedModel(dict.fromkeys(["front", *TOPICS], lambda request: "Here.") | script)
    return open_chat("team.toml", model=model, thread=thread)


def verdicts(thread="t"):
    with Store() as store:
        return verdicts_in(store.entries(thread))


def test_a_learnt_router_moves_the_thread_with_no_model_call_and_holds_no_text():
    usual_cases()
    report = learn(write_team(), [], None, 0.01)
    assert (report["written"], report["before"]["moved"], report["after"]) == (
        True,
        0,
        {"turns": 48, "moved": 24, "wrong": 0, "calls_saved": 24},
    )
    with talk() as chat:
        turn = chat.send("the refund")
        assert (turn.path, turn.model_calls, chat.send("thanks").path) == (["front", "money"], 1, ["money"])
    assert "parcel" not in Path("team.router.json").read_text()
    assert not learn(write_team(), [], None, 0.01)["written"]


def test_guards_hold_for_it():
    usual_cases()
    Path("own.py").write_text("def never(thread):\n    return False\n")
    learn(write_team('conditions = { money = "own.py:never", post = "own.py:never" }'), [], None, 0.01)
    with talk() as chat:
        assert chat.send("the refund").path == ["front"]


def test_contradictory_cases_raise_the_threshold_and_are_shown():
    write_cases((form.format("parcel"), agent) for agent in TOPICS for form in FORMS * 3)
    report = learn(write_team(), [], None, 0)
    assert (report["held_out"]["wrong"], report["written"]) == (0, False)
    assert "parcel" in report["confused"][0]["examples"][0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda: write_team('description = "New."'), "agents have changed"),
        (lambda: Path("team.router.json").write_text("[1"), "damaged"),
    ],
)
def test_a_stale_or_damaged_router_is_noticed_and_not_used(change, cause):
    usual_cases()
    learn(write_team(), [], None, 0.01)
    change()
    with talk() as chat:
        turn = chat.send("the refund")
    assert (turn.path, cause in turn.notices[0]) == (["front"], True)
    assert any(cause in text for _, text in audit(load_team("team.toml"), None, None))


def test_another_encoder_of_the_same_name_is_noticed():
    usual_cases()
    learn(write_team(), [], None, 0.01)
    data = json.loads(Path("team.router.json").read_text())
    Path("team.router.json").write_text(json.dumps(data | {"probe": [0.9] * 8}))
    with talk() as chat:
        assert "another encoder" in chat.send("the refund").notices[0]


def test_a_labelled_misroute_is_learnt_from(swarm):
    usual_cases()
    write_team()
    with talk("t", front=[transfer("money")]) as chat:
        chat.send("gizmo broke")
    swarm("threads", "label", "t", "--agent", "post")
    assert "Wrote" in swarm("learn", "--threads", "--team", "team.toml").stdout
    with talk() as chat:
        assert chat.send("gizmo broke").path == ["front", "post"]


def test_a_label_stays_with_its_turn_through_undo_and_fork():
    write_team()
    with talk("t") as chat:
        chat.send("One")
        chat.send("Two")
        chat.label(1, good=True)
        chat.label(1, good=False, agent="post")
        chat.label(good=True)
        chat.undo()
        chat.send("Three")
        assert verdicts() == verdicts(chat.fork().thread_id) == [Verdict(False, "post"), Verdict()]
        for wrong in ({"turn": 3, "good": True}, {"agent": "nobody"}, {}):
            with pytest.raises(UsageError):
                chat.label(**wrong)


def test_a_switch_a_hand_on_and_a_fast_transfer_that_is_passed_on_are_hints():
    usual_cases()
    learn(write_team(), [], None, 0.01)
    with talk("t", money=[transfer("post")]) as chat:
        chat.send("gizmo broke")
        chat.switch("post")
        chat.send("gizmo broke")
        chat.send("the refund")
        chat.send("thanks")
        chat.take_over(operator="kim")
        chat.reply("Bye.", operator="kim", hand_to="money")
    assert [(one.agent, one.hint) for one in verdicts()] == [*[("post", True)] * 3, ("money", True)]


@pytest.mark.parametrize(
    ("staff", "reply"),
    [
        ('hand_back = true\nhandoffs = ["post"]', {}),
        ('hand_back = "sender"', {}),
        ("", {"hand_to": "front"}),
        ('handoffs = ["money"]', {"hand_to": "money"}),
        ('handoffs = ["money"]', {"hand_to": "money", "task": "Say goodbye."}),
    ],
)
def test_a_person_who_answers_and_hands_back_gives_no_hint(staff, reply):
    def script():
        return {"front": [transfer("money"), "Here."], "money": [transfer("staff"), "Here.", "Here."]}

    Path("team.toml").write_text(
        '[agents.front]\nhandoffs = ["money", "post"]\n[agents.post]\n[agents.money]\nhandoffs = ["staff"]\n'
        f"[agents.staff]\nhuman = true\n{staff}\n"
    )
    with talk("t", **script()) as chat:
        chat.send("I will sue")
        chat.reply("Sorry.", operator="kim", **reply)
        holder = chat.send("thanks").agent
        chat.label(good=True)
    assert verdicts() == [Verdict(), Verdict(good=True)]
    assert compare(threads=["t"], routings=["swarm"], models=[ScriptedModel(script())])["failures"] == []
    with Store() as store:
        samples = [(one.holder, one.agent) for one in from_threads(load_team("team.toml"), store)]
    assert samples == [("front", "staff"), (holder, holder)]


@pytest.mark.real_model
def test_a_multilingual_encoder_routes_chinese_and_spanish_after_english_cases():
    post = ["Where is my parcel?", "My delivery has not arrived.", "Track my package.", "When will it be shipped?"]
    money = ["I want a refund.", "I was charged twice.", "Send me the invoice.", "Give me my money back."]
    write_cases([*((text, "post") for text in post), *((text, "money") for text in money)])
    learn(write_team(encoder=MULTILINGUAL), [], None, 0.01)
    requests = {
        "我的包裹到哪里了？": "post",
        "我想退款": "money",
        "¿Dónde está mi paquete?": "post",
        "Me han cobrado dos veces": "money",
    }
    for text, agent in {**requests, "谢谢": "front", "Hola, buenas tardes": "front"}.items():
        with talk() as chat:
            turn = chat.send(text)
        assert (turn.agent, turn.model_calls) == (agent, 1), text
