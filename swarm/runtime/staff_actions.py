"""What staff can do to a thread."""

from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any

from swarm.events import Event, Turn
from swarm.graph import requests
from swarm.graph.requests import Note, StaffReply, check_message, checked_key, named
from swarm.log.stored import dump
from swarm.runtime.open_thread import OpenThread, last_turn
from swarm.storage import feedback, queue
from swarm.storage.labels import label_for
from swarm.storage.rows import ThreadRow
from swarm.support.errors import ThreadBusy, UsageError
from swarm.team.resolved import require


class StaffActions(OpenThread):
    """The methods of `Chat` that are for an operator."""

    def stream_reply(
        self,
        text: str = "",
        *,
        operator: str,
        hand_to: str | None = None,
        task: str = "",
        after: int | None = None,
        key: str | None = None,
    ) -> AsyncGenerator[Event, None]:
        """Answer as the person who has the thread, hand it on, or both.

        With `after`, the position up to which the thread was read, it is refused if a colleague has answered since.
        """
        if text or not hand_to:
            check_message(text)
        if task and not hand_to:
            raise UsageError("A task needs an agent to hand it to.")
        return self._stream(StaffReply(named(operator), text, hand_to, task, after, checked_key(key)))

    def reply(self, text: str = "", *, operator: str, **options: Any) -> Turn:
        return self._wait(last_turn(self.stream_reply(text, operator=operator, **options)))

    def note(self, text: str, *, operator: str, for_agents: bool = False, key: str | None = None) -> None:
        """Leave a note for staff. With `for_agents`, models read it too, and so could repeat it to the user."""
        check_message(text)
        self._require_turns()
        self._wait(self._serve(Note(named(operator), text, checked_key(key), for_agents)))

    def take_over(self, *, operator: str) -> bool:
        """Give the thread to a person, unasked. False if a tool is still running, after which the person gets it."""
        self._require_turns()
        self._store.ask_for(self.thread_id, named(operator))
        try:
            self._wait(self._serve(requests.TakeOver(operator)))
        except ThreadBusy:
            return False
        return True

    def claim(self, *, operator: str, take: bool = False) -> None:
        """Tell colleagues that this operator has the thread. Refused if one of them has, unless `take` is set."""
        self._require_turns()
        with self._store.database.transaction(write=True) as sql:
            queue.claim(sql, self.thread_id, named(operator), take)

    def release(self, *, operator: str) -> None:
        """Give up this operator's claim."""
        self._require_turns()
        with self._store.database.transaction(write=True) as sql:
            queue.release(sql, self.thread_id, named(operator))

    def stream_close_thread(
        self, *, operator: str, after: int | None = None, key: str | None = None
    ) -> AsyncGenerator[Event, None]:
        """Take the thread out of the inbox. The agents answer the customer's next message.

        Refused while a call waits, or if a message has come since the position `after`, or without it is unanswered.
        """
        request = StaffReply(named(operator), after=after, key=checked_key(key))
        return self._stream(replace(request, hands_back=True, settles=True, closes=True))

    def close_thread(self, *, operator: str, **options: Any) -> Turn:
        return self._wait(last_turn(self.stream_close_thread(operator=operator, **options)))

    def deal_with_feedback(self, turn: int | None = None, *, operator: str) -> None:
        """Mark the bad feedback on a turn, by default on all, as dealt with."""
        self._require_turns()
        with self._store.database.transaction(write=True) as sql:
            feedback.deal_with(sql, self.thread_id, turn, named(operator))

    def label(self, turn: int | None = None, *, good: bool | None = None, agent: str | None = None) -> int:
        """Mark a turn, by default the last, good or bad, or say who should have served it. Returns its number."""
        from swarm.storage.writer import writing

        if agent is not None:
            require(agent, [member.name for member in self._engine.team.agents], "The label", "an agent")
        number, label = label_for(self._rows(), turn, good, agent)

        async def save() -> None:
            async with writing(self._store, ThreadRow(self.thread_id)) as writer:
                if writer.exists:  # A label changes no state, so the checkpoint still holds.
                    await writer.append([dump(label)], None, writer.row.checkpoint)

        self._wait(save())
        return number
