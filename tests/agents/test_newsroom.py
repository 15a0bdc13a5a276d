import pytest

from swarm import Thread, load_team
from swarm.support.errors import ToolError
from swarm.team.spec import members
from tests.helpers.bundled import caller

call = caller("newsroom")
may_write = members(load_team("newsroom"))["reviewer"].conditions["writer"]
may_review = members(load_team("newsroom"))["writer"].conditions["reviewer"]


def test_research_comes_before_a_draft_and_a_draft_before_review():
    thread = Thread()
    assert "no research" in may_write(thread)
    thread.notes["research"] = "Bees dance."
    assert may_write(thread) is True
    with pytest.raises(ToolError, match="empty"):
        call("file_draft", thread, text=" ")
    assert "no draft" in may_review(thread)
    call("file_draft", thread, text="# Bees")
    assert (may_review(thread), thread.notes["draft"]) == (True, "# Bees")


def test_each_request_gets_three_drafts_even_in_the_same_words():
    thread = Thread(notes={"research": "Bees dance."})
    for _ in range(2):
        thread.messages.append({"role": "user", "content": "Again.", "agent": None})
        assert "no draft" in may_review(thread)
        for number in (1, 2, 3):
            assert call("file_draft", thread, text=f"v{number}").startswith(f"Draft {number} ")
        with pytest.raises(ToolError, match="rounds are used"):
            call("file_draft", thread, text="v4")
        assert thread.notes["draft"] == "v3"


def test_a_review_does_not_outlive_its_draft():
    thread = Thread(notes={"research": "Bees dance.", "review": "Too long."})
    call("file_draft", thread, text="Bees.")
    assert not thread.notes["review"]
