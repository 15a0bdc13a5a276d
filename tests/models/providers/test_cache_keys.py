"""`prompt_cache_key` goes to the providers that take it."""

import pytest

from swarm import Agent, Team, open_chat
from tests.helpers.provider import refuse
from tests.models.providers.compatible import Mistral
from tests.models.providers.conversation import Move


def say(model, *threads):
    for thread in threads:
        with open_chat(Team([Agent("clerk", prompt="Help.")]), thread=thread, model=model, db=":memory:") as chat:
            assert chat.send("Hi").status == "done"


def test_each_thread_has_one_key_which_does_not_show_its_id(provider):
    say("gpt-5.4-mini", "ada", "ada", "b" * 100)
    first, again, other = (seen.body["prompt_cache_key"] for seen in provider.requests)
    assert first == again != other
    assert (first != "ada", len(other) <= 64) == (True, True)


@pytest.mark.parametrize(
    ("model", "key"), [("qwen3", None), ({"name": "gpt-4o", "extra_body": {"prompt_cache_key": "mine"}}, "mine")]
)
def test_other_models_get_none_and_a_users_own_is_kept(provider, model, key):
    say(model, "t")
    assert provider.requests[0].body.get("prompt_cache_key") == key


def test_a_key_that_is_refused_is_left_out(provider):
    refusal = refuse(400, "Unrecognized request argument supplied: prompt_cache_key")
    provider.rule = lambda seen: "prompt_cache_key" in seen.body and refusal
    say("gpt-4o", "t")
    assert len(provider.requests) == 2


def test_mistral_gets_one_unless_it_refuses(serve):
    service = serve(Mistral, Move("Hello."))
    service.planned.append(service.error(422, "prompt_cache_key: Extra inputs are not permitted"))
    say(service.model, "t")
    assert ["prompt_cache_key" in body for body in service.requests] == [True, False]
