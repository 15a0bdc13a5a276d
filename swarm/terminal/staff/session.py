"""The session in which a member of staff answers."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from swarm.events import Turn
from swarm.log.views.reading import last_end
from swarm.storage.store import Store
from swarm.support.errors import ModelError, UsageError
from swarm.team.spec import members
from swarm.terminal.output import Output
from swarm.terminal.session import Flags, Session


class StaffSession(Session):
    """Staff can reply without the team's model or its key. A missing model is an error only if an agent has to run."""

    shows_operators_calls = is_staff = True

    def __init__(self, output: Output, flags: Flags, store: Store, thread: str) -> None:
        self._model_error: UsageError | None = None
        self._agent_will_run = False
        try:
            super().__init__(output, flags, store, thread)
            self.runtime.compile()
        except UsageError as error:
            if opened := getattr(self, "runtime", None):
                opened.close()
            # Try again without the model. If the team itself is broken, this raises the same error.
            super().__init__(output, replace(flags, model=_unavailable_model(str(error))), store, thread)
            self.flags, self._model_error, self.serves_from = flags, error, math.inf

    def reply(self, text: str, operator: str, hand_to: str | None, task: str) -> Turn:
        stream = self.chat.stream_reply(text, operator=operator, hand_to=hand_to, task=task)
        people = [name for name, member in members(self.runtime.team).items() if member.kind.is_staff]
        if hand_to and hand_to not in people:
            self._agent_will_run = bool(task) or (not text and self._is_unanswered())
        if self._agent_will_run and self._model_error:
            raise self._model_error
        turn = self.converse(stream)
        self._agent_will_run = True  # for any mail that is served next
        return turn

    def prepare_models(self) -> None:
        if self._agent_will_run:
            super().prepare_models()

    def _is_unanswered(self) -> bool:
        rows = self.store.entries(self.chat.thread_id, last_turns=1)
        return bool(last_end([row.entry for row in rows]).wait.get("since"))


def _unavailable_model(reason: str) -> Any:
    from langchain_core.language_models import BaseChatModel

    from swarm.models.providers.pricing import UNMETERED

    class Unavailable(BaseChatModel):
        @property
        def _llm_type(self) -> str:
            return "unavailable"

        def bind_tools(self, tools: Iterable[Any], **options: Any) -> Any:
            return self

        def _generate(self, *arguments: Any, **options: Any) -> Any:
            raise ModelError(reason)

    return Unavailable(metadata={UNMETERED: True})
