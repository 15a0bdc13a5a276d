"""CancelTask, on a task that runs and on one that waits."""

import threading

import pytest
from a2a.types import TaskState
from a2a.utils import errors

from swarm import Team
from swarm.testing import call
from tests.helpers.a2a_client import cancel, get, said, send, shop
from tests.helpers.common import until
from tests.helpers.provider import Answer
from tests.helpers.serving import BOB


def test_a_running_task_can_be_cancelled(serve, provider):
    replica, hold = serve(shop()), threading.Event()
    provider.script(shop=[Answer("Too late.", hold=hold)])
    task = send(replica, "Hello", polling=True)
    other = serve(shop())
    assert get(other, task.id).status.state == TaskState.TASK_STATE_WORKING
    cancelled = cancel(other, task.id)
    hold.set()
    assert cancelled.status.state == get(replica, task.id).status.state == TaskState.TASK_STATE_CANCELED


@pytest.mark.parametrize("routing", ["swarm", "supervisor", "single"])
@pytest.mark.parametrize("waiting", [call("refund", order=7), call("choose")])
def test_a_task_that_waits_is_cancelled_for_good_and_its_context_goes_on(serve, waiting, routing):
    team = Team(shop(done := [], approve=["refund"]).agents, routing=routing, name="shop")
    replica = serve(team, shop=[waiting, "Yes to what?"])
    task = send(replica, "Refund", context_id="t", message_id="m")
    with pytest.raises(errors.TaskNotFoundError):
        cancel(replica, task.id, BOB)
    after = [
        cancel(replica, task.id),
        cancel(replica, task.id),
        send(replica, "Refund", context_id="t", message_id="m"),
    ]
    assert {(one.id, one.status.state) for one in after} == {(task.id, TaskState.TASK_STATE_CANCELED)}
    assert [event["status"] for event in replica.events() if event["type"] == "turn"][-1] == "cancelled"
    with pytest.raises(errors.UnsupportedOperationError):
        send(replica, "yes", task_id=task.id)
    replica.post("threads/t/finish", status=400)
    assert (said(send(replica, "yes", context_id="t")), done) == (["Yes to what?"], [])
    assert get(replica, task.id).status.state == TaskState.TASK_STATE_CANCELED


def test_a_message_that_waited_behind_a_cancelled_task_is_served(serve):
    replica = serve(shop(), shop=["Hi.", call("choose"), "At nine."])
    send(replica, "Hello", context_id="t")
    replica.act("notify", text="A gift")
    cancel(replica, send(replica, "When do you open?", context_id="t").id)
    until(lambda: replica.get("threads/t")["messages"][-1]["content"] == "At nine.")


def test_what_waits_for_staff_or_has_ended_cannot_be_cancelled(serve):
    replica = serve(shop([], approve=["refund"], approver="operator"), shop=["Hi.", call("refund", order=7)])
    for text, reason in (("Hello", "has ended"), ("Refund", "member of staff")):
        with pytest.raises(errors.TaskNotCancelableError, match=reason):
            cancel(replica, send(replica, text).id)
    assert len(replica.runtime.inbox()) == 1
