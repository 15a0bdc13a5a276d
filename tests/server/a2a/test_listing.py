"""ListTasks: whose tasks it gives, in what order, and its filters."""

import threading

import pytest

from swarm.testing import call
from tests.helpers.a2a_client import cancel, get, listed, rpc, send, shop
from tests.helpers.customers import SETTINGS, SHOP, signed
from tests.helpers.provider import Answer, refuse, tool
from tests.helpers.serving import ANN, KIM


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    return request.getfixturevalue("cluster").new_database() if request.param == "postgres" else "served.db"


def ids(page):
    return [task.id for task in page.tasks]


def test_tasks_come_in_pages_latest_first_and_a_new_one_shifts_no_page(serve, db):
    replica = serve(shop(), db, shop=[call("choose"), "One.", "Two.", "Three.", "Red.", "Four."])
    made = [send(replica, "Hello", context_id=context).id for context in "abcb"]
    send(replica, "Red", task_id=made[0])
    first = listed(replica, page_size=3)
    assert (ids(first), first.total_size, first.page_size) == ([made[0], made[3], made[2]], 4, 3)
    send(replica, "Hello")
    last = listed(replica, page_size=3, page_token=first.next_page_token)
    assert (ids(last), last.total_size, last.next_page_token) == ([made[1]], 5, "")


def test_tasks_are_filtered_by_context_state_and_time(serve, provider, db):
    replica, hold = serve(shop(), db), threading.Event()
    provider.script(
        shop=[tool("choose"), "Hi.", tool("choose"), tool("choose"), refuse(400, "No."), Answer("Hi.", hold=hold)]
    )
    left, done, waiting, cancelled, failed = (send(replica, "Hello", context_id=context).id for context in "abcde")
    cancel(replica, left)
    cancel(replica, cancelled)
    working = send(replica, "Hello", context_id="a", polling=True).id
    by_state = {
        "CANCELED": [cancelled, left],
        "COMPLETED": [done],
        "INPUT_REQUIRED": [waiting],
        "FAILED": [failed],
        "WORKING": [working],
        "REJECTED": [],
    }
    for state, expected in by_state.items():
        page = listed(replica, status=f"TASK_STATE_{state}")
        assert (ids(page), page.total_size) == (expected, len(expected))
    assert ids(listed(replica, context_id="a")) == [working, left]
    since = get(replica, cancelled).status.timestamp
    assert ids(listed(replica, status_timestamp_after=since)) == [working, cancelled]
    hold.set()


def test_artifacts_are_listed_only_on_request(serve):
    replica = serve(shop(), shop="Hi.")
    task = send(replica, "Hello")
    assert list(listed(replica, include_artifacts=True).tasks) == [task]
    page = rpc(replica, "ListTasks", {})["result"]
    assert ("artifacts" in page["tasks"][0], page["nextPageToken"], page["pageSize"]) == (False, "", 50)


def test_a_caller_lists_only_their_own_tasks(serve):
    replica, ada, bo = serve(shop(), tokens=SETTINGS, shop=["Hi."] * 3), signed("ada"), signed("bo")
    hers, his = (send(replica, "Hello", token=token) for token in (ada, bo))
    replica.act("messages", ada, text="This is no task")
    assert [ids(listed(replica, token)) for token in (ada, bo, SHOP, KIM)] == [
        [hers.id],
        [his.id],
        [his.id, hers.id],
        [],
    ]
    assert listed(replica, bo, context_id=hers.context_id).total_size == 0


def test_an_undone_or_deleted_task_is_not_listed(serve):
    replica = serve(shop(), shop=["Hi."] * 3)
    kept, *_ = (send(replica, "Hello", context_id=context) for context in "aab")
    replica.runtime.chat("a").undo()
    replica.ask("DELETE", "threads/b", ANN)
    page = listed(replica)
    assert (ids(page), page.total_size) == ([kept.id], 1)


def test_a_filter_that_cannot_be_obeyed_is_refused(serve):
    replica = serve(shop(), shop=[])
    wrong = [{"pageSize": 0}, {"pageSize": 101}, {"pageToken": "x"}, {"pageToken": "é"}, {"historyLength": -1}]
    wrong += [{"status": "TASK_STATE_RUNNING"}, {"status": 99}, {"statusTimestampAfter": "today"}, {"contextId": "\0"}]
    assert [rpc(replica, "ListTasks", params)["error"]["code"] for params in wrong] == [-32602] * len(wrong)
