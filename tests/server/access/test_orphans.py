"""The threads of a token that was replaced are not passed over in silence, and can be given to a name."""

from swarm import Agent, Team
from tests.helpers.provider import tool
from tests.helpers.serving import ANN, BOB, KIM

OLD = "the-token-that-was-lost"


def tokens(back_ends):
    return {"SWARM_TOKEN": back_ends, "SWARM_OPERATOR_TOKEN": KIM}


def team():
    return Team([Agent("clerk", prompt="<clerk>", memory=True)])


def test_erasing_tells_of_orphans_until_they_are_given_to_a_name(serve, provider, swarm):
    provider.script(clerk=[tool("remember", fact="Likes tea."), "Noted."])
    serve(team(), tokens(OLD)).act("messages", OLD, text="Hello", user="ada")
    server = serve(team(), tokens(f"shop:{ANN}"))
    refused = server.ask("DELETE", "users/ada", ANN)
    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "orphaned_threads")
    assert server.ask("DELETE", "users/bo", ANN).json() == {"threads": 0, "facts": 0, "items": 0}
    [lost] = swarm.json("owners", "list")
    assert (lost["threads"], lost["users"], lost["items"]) == (1, 1, 1)
    assert "Give no token" in swarm("owners", "give", lost["owner"], f"shop:{ANN}", "--yes", code=2).stderr
    swarm("owners", "give", lost["owner"], "shop", "--yes")
    assert server.ask("DELETE", "users/ada", ANN).json() == {"threads": 1, "facts": 1, "items": 0}


def test_among_several_back_ends_the_answer_does_not_tell_whose_the_orphans_are(serve):
    serve(team(), tokens(OLD)).act("messages", OLD, text="Hello", user="ada")
    server = serve(team(), tokens(f"{ANN},{BOB}"))
    server.act("messages", BOB, "bobs", text="Hello", user="cy")
    answers = [server.ask("DELETE", f"users/{user}", ANN).json() for user in ("ada", "cy", "nobody")]
    assert answers == [{"threads": 0, "facts": 0, "items": 0, "may_be_incomplete": True}] * 3
    assert server.ask("DELETE", "users/ada", KIM).json()["threads"] == 1
    assert server.ask("DELETE", "users/cy", ANN).json() == {"threads": 0, "facts": 0, "items": 0}


def test_the_threads_of_a_server_without_tokens_can_be_given_to_a_name(serve, provider, opened, swarm):
    provider.script(clerk=[tool("remember", fact="Likes tea."), "Noted."])
    opened(team(), user="ada").send("Hello")
    swarm("owners", "give", "none", "shop", "--yes")
    assert len(serve(team(), tokens(f"shop:{ANN}")).get("memories?user=ada")["data"]) == 1
    assert "name:shop" in swarm("owners", "list").stdout
