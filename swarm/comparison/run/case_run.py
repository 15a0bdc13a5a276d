"""Playing one case through Chat, and measuring and judging what happens."""

import time
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from swarm import events
from swarm.comparison.cases.schema import Case, Checks, Expected, SimulatedCase, Staff, listed
from swarm.comparison.replay.tape import Tape
from swarm.comparison.run.judging import FAILED, Seen, judge
from swarm.comparison.run.referees import Message, Referee
from swarm.comparison.run.script import OPERATOR, Script
from swarm.graph.requests import Send, StaffReply, TurnRequest
from swarm.log.entries import Entry, Pause, Task, Transfer, Wait, total_usage
from swarm.log.views.trace import traces_in
from swarm.models.base import Model
from swarm.pauses import Pauses
from swarm.runtime.chat import Chat
from swarm.runtime.open_thread import stream_of
from swarm.runtime.runtime import Runtime
from swarm.storage.store import new_thread_id
from swarm.support.calls import Usage
from swarm.support.errors import ModelError, UsageError
from swarm.support.text import to_json

Result = dict[str, Any]


@dataclass
class Played:
    """What one message led to. `entries` are its whole turn's, and `new` those since the message."""

    entries: list[Entry] = field(default_factory=list)
    new: list[Entry] = field(default_factory=list)
    trace: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0
    first_token_seconds: float | None = None

    @property
    def shown(self) -> str:
        """The agents' words, and the questions that still wait."""
        questions = [call["question"] for call in self.trace["pending"] if "question" in call]
        return "\n\n".join(filter(None, [self.trace["text"], *questions]))

    @property
    def all_shown(self) -> str:
        """`shown`, and also the tools' questions that the case has answered."""
        shown = self.shown
        asked = (entry.text for entry in self.new if isinstance(entry, Pause) and entry.answerer == "user")
        return "\n\n".join(filter(None, [*(text for text in asked if text not in shown), shown]))

    def messages(self) -> list[Message]:
        tools = (
            {"role": "tool", "content": f"{step['tool']}({to_json(step['arguments'])}): {step['text']}"}
            for step in sorted(_tool_steps(self.trace["steps"]), key=lambda step: step["agent"] or "")
        )
        return [{"role": "user", "content": self.trace["said"]}, *tools, {"role": "assistant", "content": self.shown}]


@dataclass
class CaseRun:
    """One run of one case, on a runtime whose database is its own."""

    runtime: Runtime
    case: Case
    route_only: bool = False
    tape: Tape | None = None
    judges: list[Model] = field(default_factory=list)
    users: list[Model] = field(default_factory=list)
    thread_id: str = field(default_factory=new_thread_id)
    skipped: set[str] | None = None

    def __post_init__(self) -> None:
        self._roster = self.runtime.compile().roster
        self._history = [said.model_dump() for said in self.case.history]
        self._conversation = list(self._history)
        self._verdicts: dict[int, bool] = {}

    async def results(self) -> list[Result]:
        if isinstance(self.case, SimulatedCase):
            return [await self._simulate(self.case)]
        given = [self.case.values, *[{}] * (len(self.case.turns) - 1)]
        return [await self._take(turn, values) for turn, values in zip(self.case.turns, given, strict=True)]

    async def _take(self, turn: Expected, values: dict[str, Any]) -> Result:
        chat, script = self.runtime.chat(self.thread_id, values=values | turn.set_values), self._script(turn)
        start, played = len(self._conversation), await self._send(chat, script, turn.user)
        seen = self._seen(chat, turn, [played])
        # The turn is judged at the point where staff got it. Their reply is then played, and its cost is added.
        if turn.staff and seen.status == "needs_human":
            after = await self._play(chat, script, self._as_request(turn.staff, played))
            played.new, played.trace["steps"] = played.new + after.new, after.trace["steps"]
            if after.trace["status"] in FAILED:
                seen.status, seen.error = "failed", after.trace["error"]
        return await self._result(turn, seen, [played], start)

    async def _simulate(self, case: SimulatedCase) -> Result:
        chat, script = self.runtime.chat(self.thread_id, values=case.values), self._script(case)
        user, start, turns, error, done = Referee(self.users), len(self._conversation), list[Played](), None, False
        while not done:
            try:
                message, done = await user.speak(case, self._conversation)
            except ModelError as failure:
                error = f"The simulated user failed: {failure}"
                break
            if not message or len(turns) == case.max_turns:
                break
            turns.append(await self._send(chat, script, message))
            done |= turns[-1].trace["status"] in (*FAILED, "needs_human", "needs_approval")
        seen = self._seen(chat, case, turns)
        if error or not done:
            seen.status, seen.error = "failed" if error else "limited", error
        result = await self._result(case, seen, turns, start, user.retrier.usage)
        return result | {"conversation": [{"user": one.trace["said"], "steps": one.trace["steps"]} for one in turns]}

    def _as_request(self, staff: Staff, played: Played) -> StaffReply:
        """If a person with `hand_back` has no edge to `hand_to`, leave it out: the thread returns there by itself."""
        person = self._roster.member([entry.agent for entry in played.entries if isinstance(entry, Wait)][-1])
        ways = {edge.name for edge in person.edges.values()} or {self._roster.team.entry}
        automatic = person.agent.hand_back and staff.hand_to not in ways
        return StaffReply(OPERATOR, staff.reply, None if automatic else staff.hand_to, staff.task)

    def _script(self, checks: Checks) -> Script:
        simulated = isinstance(checks, SimulatedCase)
        return Script(
            self._roster, checks, self.case.results, self.route_only, self.tape, simulated, self._verdicts, self.skipped
        )

    async def _send(self, chat: Chat, script: Script, message: str) -> Played:
        history, self._history = self._history, []
        played = await self._play(chat, script, Send(message, history=history))
        self._conversation += played.messages()
        return played

    async def _play(self, chat: Chat, script: Script, first: Send | StaffReply) -> Played:
        played, store = Played(), self.runtime.store
        before = row.last_seq if (row := store.get(self.thread_id)) else 0
        began, error = time.monotonic(), None
        request: TurnRequest | None = first
        while request:
            try:
                request = script.finish(await _pending_after(chat, request, script, played, began))
            except UsageError as refusal:
                if isinstance(request, Send):
                    raise
                request, error = None, f"The case cannot be carried on: {refusal}"
        played.seconds = time.monotonic() - began
        rows = store.entries(self.thread_id, last_turns=1)
        played.entries, played.new = [one.entry for one in rows], [one.entry for one in rows if one.seq > before]
        [played.trace] = traces_in(self.thread_id, rows)
        # Use the stored text, which guardrails may have rewritten, if the message began this turn and was not blocked.
        as_stored = rows[0].seq > before and not played.entries[0].blocked_by
        played.trace["said"] = played.trace["user"] if as_stored else first.text
        if error:
            played.trace |= {"status": "failed", "error": error}
        return played

    def _seen(self, chat: Chat, checks: Checks, turns: list[Played]) -> Seen:
        last: dict[str, Any] = turns[-1].trace if turns else {"status": "failed", "error": None}
        return Seen(
            turns=list({one.entries[0].id: one.entries for one in turns}.values()),
            status=last["status"],
            error=last["error"],
            reply="\n\n".join(one.trace["reply"] or one.shown * bool(one.trace["pending"]) for one in turns),
            text="\n\n".join(one.all_shown for one in turns),
            output=next((one.trace["output"] for one in reversed(turns) if one.trace["output"] is not None), None),
            values=chat.values if checks.final_values else {},
            sources=[source for one in turns for source in one.trace["sources"]],
        )

    async def _result(
        self, checks: Checks, seen: Seen, turns: list[Played], start: int, user: Usage | None = None
    ) -> Result:
        referee = Referee(self.judges)
        for rubric in listed(checks.rubric) if seen.status not in FAILED and not self.route_only else ():
            if reason := await referee.judge(rubric, self._conversation[:start], self._conversation[start:]):
                seen.unmet[rubric] = reason
        if changed := self.tape and self.tape.change:
            seen.status, seen.error = "failed", changed
        entries = [entry for one in turns for entry in one.new]
        usage = total_usage(entries)
        moves = [e for e in entries if isinstance(e, Task) or (isinstance(e, Transfer) and e.reason != "hand_back")]
        return judge(checks, seen, self._roster, self.route_only, isinstance(checks, SimulatedCase)) | {
            "status": seen.status,
            "error": seen.error,
            "changed": bool(changed),
            "reply": seen.reply,
            "path": [agent for one in turns for agent in one.trace["path"]],
            "steps": [step for one in turns for step in one.trace["steps"]],
            "moves": [[move.agent, move.holder] for move in moves if isinstance(move, Task | Transfer)],
            "model_calls": usage.calls,
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "cost": round(usage.cost, 10) if usage.cost is not None and usage.counted else None,
            "referee_calls": referee.retrier.usage.calls + (user.calls if user else 0),
            "seconds": sum(one.seconds for one in turns),
            "first_token_seconds": turns[0].first_token_seconds if turns else None,
        }


async def _pending_after(chat: Chat, request: TurnRequest, script: Script, played: Played, began: float) -> Pauses:
    writing, pending = None, Pauses()
    async with aclosing(stream_of(chat, request, script)) as stream:
        async for event in stream:
            # Only the answer's own first token counts, not that of "one moment" beside a call.
            match event:
                case events.Text(branch=""):
                    writing = writing or time.monotonic()
                case events.Message(branch="", answer=True):
                    played.first_token_seconds = played.first_token_seconds or (writing or time.monotonic()) - began
                case events.Message(branch="") | events.Retry(branch=""):
                    writing = None
                case events.Turn():
                    pending = event.pauses
    return pending


def _tool_steps(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [one for step in steps for one in ([step] if step["kind"] == "tool" else _tool_steps(step.get("steps", [])))]
