"""ListTasks: the turns of the threads in which a caller has spoken A2A, latest first."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from a2a import types
from a2a.types import TaskState
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.task import ListTasksCursor, decode_list_tasks_cursor, encode_list_tasks_cursor, validate_page_size

from swarm.log.entries import End
from swarm.runtime.runtime import Runtime
from swarm.server.a2a.requests import MESSAGE_KEY
from swarm.server.a2a.tasks import StoredTask, milliseconds, settled_status, state_of
from swarm.server.access.caller import Caller
from swarm.storage.rows import check_id
from swarm.support.errors import UsageError

# The last column says whether a process may have the thread's last turn, or has promised to take it up.
_TURNS = """
    SELECT latest, turns.thread_id, start, e.body, status, is_last,
        status = 'running' OR EXISTS (SELECT 1 FROM swarm_mail WHERE thread_id = turns.thread_id AND kind = 'resume')
    FROM (
        SELECT t.thread_id, t.status, MIN(seq) AS start, MAX(at) AS latest,
            MAX(CASE kind WHEN 'end' THEN seq END) AS last_end,
            turn = MAX(turn) OVER (PARTITION BY t.thread_id) AS is_last
        FROM swarm_threads t JOIN swarm_entries ON swarm_entries.thread_id = t.thread_id AND undone = 0 AND turn > 0
        WHERE {conditions} GROUP BY t.thread_id, t.status, turn
    ) AS turns LEFT JOIN swarm_entries e ON e.thread_id = turns.thread_id AND e.seq = last_end"""
_SPOKE_A2A = "EXISTS (SELECT 1 FROM swarm_entries WHERE thread_id = t.thread_id AND request_key LIKE ?)"


class _Place(NamedTuple):
    """Where a task is in the list, and where its turn starts."""

    nanoseconds: int
    name: str
    thread_id: str
    seq: int


def list_tasks(runtime: Runtime, caller: Caller, asked: types.ListTasksRequest) -> types.ListTasksResponse:
    validate_page_size(size := asked.page_size if asked.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE)
    cursor = decode_list_tasks_cursor(asked.page_token) if asked.page_token else None
    if asked.page_token and not cursor:
        raise UsageError("That pageToken is not the nextPageToken of a list of tasks. Leave it out to start again.")
    found = sorted(_matches(runtime, caller, asked), reverse=True)
    rest = [place for place in found if not cursor or place[:2] < (cursor.timestamp_ns or 0, cursor.task_id)]
    page = types.ListTasksResponse(page_size=size, total_size=len(found))
    if len(rest) > size:
        page.next_page_token = encode_list_tasks_cursor(ListTasksCursor(*rest[size - 1][:2]))
    # A task may have moved on, or been undone, since it was found.
    tasks = [task for place in rest[:size] if (task := StoredTask.at(runtime, place.thread_id, place.seq, caller))]
    for task in sorted(tasks, key=lambda task: task.updated, reverse=True):
        if asked.status in (TaskState.TASK_STATE_UNSPECIFIED, task.state):
            page.tasks.append(task.as_task(with_artifacts=asked.include_artifacts))
    return page


def _matches(runtime: Runtime, caller: Caller, asked: types.ListTasksRequest) -> Iterator[_Place]:
    since = asked.status_timestamp_after.ToNanoseconds()
    conditions = {"owner = ?": caller.owner, "updated >= ?": since // 10**9, _SPOKE_A2A: f"{MESSAGE_KEY}%"}
    if caller.customer:
        conditions["user_id = ?"] = caller.customer
    if asked.context_id:
        conditions["t.thread_id = ?"] = check_id(asked.context_id)
    turns = runtime.store.database.read(_TURNS.format(conditions=" AND ".join(conditions)), *conditions.values())
    for latest, thread_id, seq, end, of_thread, is_last, in_flight in turns:
        if (nanoseconds := milliseconds(latest) * 10**6) < since:
            continue
        if asked.status and is_last and in_flight:
            if not (task := StoredTask.at(runtime, thread_id, seq, caller)) or task.state != asked.status:
                continue
        elif asked.status:
            ended_as = json.loads(end or "{}").get("data", {}).get("status", End().status)
            if state_of(settled_status(ended_as, of_thread if is_last else None)) != asked.status:
                continue
        yield _Place(nanoseconds, f"{thread_id}.{seq}", thread_id, seq)
