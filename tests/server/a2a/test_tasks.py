"""Sending, reading and following tasks, with the SDK's own client."""

import asyncio
import threading

import pytest
from a2a import types
from a2a.types import TaskState
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict

from swarm import Runtime
from swarm.server.a2a.tasks import StoredTask
from swarm.server.access.caller import Caller
from swarm.testing import call
from tests.helpers.a2a_client import asked, decisions, get, said, send, shop, stream, with_client
from tests.helpers.common import until
from tests.helpers.provider import Answer
from tests.helpers.serving import ANN, BOB, KIM


def test_a_task_streams_and_any_replica_reads_it_for_its_owner_only(serve, provider):
    replica, hold = serve(shop()), threading.Event()
    provider.script(shop=[Answer("We open at nine.", hold=hold)])

    async def read(client):
        message = types.Message(message_id="m", context_id="c", role="ROLE_USER", parts=[types.Part(text="When?")])
        return [hold.set() or event async for event in client.send_message(types.SendMessageRequest(message=message))]

    first, *updates, last = with_client(replica, read)
    pieces = [one.artifact_update.artifact.parts[0].text for one in updates if one.HasField("artifact_update")]
    assert "".join(pieces) == "We open at nine." and len(pieces) > 2
    assert last.status_update.status.state == TaskState.TASK_STATE_COMPLETED
    assert send(replica, "And Sundays?", context_id="c").id != first.task.id
    assert "When?" in provider.requests[-1].text
    other = serve(shop())
    assert said(get(other, first.task.id)) == ["We open at nine."]
    for task_id, token in ((first.task.id, BOB), ("nonsense", ANN), (first.task.id + "x", ANN)):
        with pytest.raises(errors.TaskNotFoundError):
            get(other, task_id, token)
    with pytest.raises(errors.InvalidParamsError, match="no context"):
        send(other, "Mine now", context_id="c", token=BOB)
    with pytest.raises(errors.UnsupportedOperationError, match="waits for no input"):
        send(other, "More", task_id=first.task.id)


def test_a_repeated_message_takes_effect_once(serve):
    replica = serve(shop(done := []), shop=[call("refund", order=7), "Refunded."])
    first, again = (send(replica, "Refund 7", message_id="m") for _ in range(2))
    assert (again.id, said(again), done) == (first.id, ["Refunded."], [7])
    assert "Refunded." in str(stream(replica, "Refund 7", message_id="m"))
    with pytest.raises(errors.InvalidParamsError, match="another message"):
        send(replica, "Refund 8", message_id="m", context_id=first.context_id)


def test_questions_and_the_users_approvals_require_input(serve):
    script = [call("choose"), call("refund", order=7), call("refund", order=8), call("refund", order=9), "Done."]
    replica = serve(shop(done := [], approve=["refund"]), shop=script)
    task = send(replica, "Refund")
    assert asked(task) == "Which colour?"
    assert '"order":7' in asked(send(replica, "Red", task_id=task.id))
    for _ in range(2):  # the repeat is no yes to the next call
        assert '"order":8' in asked(send(replica, "yes", task_id=task.id, message_id="m"))
    [pending] = MessageToDict(send(replica, "Not that one", task_id=task.id).status.message.parts[1].data)["pending"]
    assert said(send(replica, decisions({pending["id"]: True}), task_id=task.id)) == ["Done."]
    assert done == [7, 9]


def test_an_operators_approval_is_hidden_from_the_caller_and_never_theirs_to_give(serve):
    replica = serve(shop(done := [], approve=["refund"], approver="operator"), shop=[call("refund", order=4711), "Ok."])
    updates = stream(replica, "Refund", context_id="t")
    task = get(replica, updates[0].task.id)
    [pending] = MessageToDict(task.status.message.parts[1].data)["pending"]
    assert "member of staff" in asked(send(replica, "yes", task_id=task.id))
    with pytest.raises(errors.A2AError, match="403"):
        send(replica, decisions({pending["id"]: True}), task_id=task.id)
    assert done == [] and "4711" not in str([updates, task])
    replica.post("threads/t/notes", KIM, text="PRIVATE remark")
    replica.post("threads/t/finish", KIM, approve=True, headers={"x-operator": "kim"})
    task = get(replica, task.id)
    assert (said(task), done) == (["Ok."], [4711]) and "PRIVATE" not in str(task)


def test_another_replica_follows_a_task_to_its_typed_answer(serve, provider):
    hold, team = threading.Event(), shop(output=dict[str, int])
    provider.script(shop=[Answer('{"kettles": 7}', hold=hold)])
    task = send(serve(team), "Count", polling=True)

    async def follow(client):
        return [hold.set() or event async for event in client.subscribe(types.SubscribeToTaskRequest(id=task.id))]

    *_, output, last = with_client(serve(team), follow)
    assert MessageToDict(output.artifact_update.artifact.parts[0].data) == {"kettles": 7}
    assert last.status_update.status.state == TaskState.TASK_STATE_COMPLETED


def test_an_interrupted_task_that_no_server_will_take_up_has_failed_and_its_message_carries_it_on(serve):
    replica = serve(shop(), shop=[RuntimeError("down"), "Hi."])
    task = send(replica, "Hello", message_id="m")
    with replica.runtime.store.database.transaction(write=True) as sql:
        sql("UPDATE swarm_threads SET status = 'running'")  # as a kill leaves it
    status = get(replica, task.id).status
    assert status.state == TaskState.TASK_STATE_FAILED and "interrupted" in status.message.parts[0].text
    again = send(replica, "Hello", message_id="m")
    assert (again.id, said(again)) == (task.id, ["Hi."])


def test_a_task_is_working_while_it_waits_for_another_server_to_take_it_up(serve, provider):
    hold = threading.Event()
    provider.script(shop=[Answer("Never said.", hold=hold), "Hi."])
    first = serve(shop())
    task = send(first, "Hello", polling=True)
    until(lambda: provider.requests)
    first.stop()
    with Runtime(shop(), db="served.db") as runtime:
        stored = StoredTask.at(runtime, task.context_id, 1, Caller(runtime.store.get(task.context_id).owner))
        assert (stored.thread.status, stored.state) == ("cancelled", TaskState.TASK_STATE_WORKING)
    second = serve(shop())
    until(lambda: get(second, task.id).status.state == TaskState.TASK_STATE_COMPLETED)
    assert said(get(second, task.id)) == ["Hi."]
    hold.set()


def test_a_task_brings_what_events_said_and_its_message_answers_no_unseen_question(serve):
    replica = serve(shop(), shop=["Hi.", "It has shipped.", "Yes.", "A gift!", call("choose"), "Red.", "Nine.", "Bye."])

    def notify(text):
        replica.act("notify", thread="c", text=text)

    send(replica, "Hello", context_id="c")
    notify("PRIVATE shipped")
    assert said(send(replica, "Any news?", context_id="c")) == ["It has shipped.", "Yes."]
    notify("PRIVATE gift")
    notify("PRIVATE colour")
    for _ in range(2):
        task = send(replica, "When do you open?", context_id="c", message_id="m")
        assert (said(task), asked(task), "PRIVATE" in str(task)) == (["A gift!"], "Which colour?", False)
    assert said(send(replica, "red", task_id=task.id)) == ["A gift!", "Red."]
    until(lambda: replica.get("threads/c")["messages"][-1]["content"] == "Nine.")
    assert said(send(replica, "Thanks", context_id="c")) == ["Nine.", "Bye."]
    assert said(send(replica, "When do you open?", context_id="c", message_id="m")) == ["Nine."]


def test_subscribers_to_a_task_that_waits_get_the_same_updates_until_it_next_stops(serve):
    replica = serve(shop(), shop=[call("choose"), "Red it is."])
    task = send(replica, "Paint it")

    async def follow(client):
        streams = [client.subscribe(types.SubscribeToTaskRequest(id=task.id)) for _ in range(3)]
        assert [asked((await anext(one)).task) for one in streams] == ["Which colour?"] * 3
        await streams.pop().aclose()
        await asyncio.to_thread(send, replica, "Red", task_id=task.id)
        return [[event async for event in one] for one in streams]

    first, second = with_client(replica, follow)
    working, reply, last = first
    assert first == second and reply.artifact_update.artifact.parts[0].text == "Red it is."
    states = [one.status_update.status.state for one in (working, last)]
    assert states == [TaskState.TASK_STATE_WORKING, TaskState.TASK_STATE_COMPLETED]
