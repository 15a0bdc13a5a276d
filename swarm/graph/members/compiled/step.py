"""Running a compiled LangGraph agent, and writing what it does to the transcript."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage, convert_to_messages
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import ParentCommand
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt
from pydantic_core import to_jsonable_python

from swarm.graph.calls.returned import Returned, read_result
from swarm.graph.checks.guardrails import checked_entries
from swarm.graph.context import prompt, view
from swarm.graph.context.summary import compact, has_long_talk
from swarm.graph.langgraph_internals import RUNTIME
from swarm.graph.members.compiled import CompiledGraph, files, pauses
from swarm.graph.members.step import Step
from swarm.graph.user_code.ambient import leave_callers_stream, runtime_for, surroundings
from swarm.log.closing import for_operator
from swarm.log.entries import MAIN, AssistantMessage, Changed, Entry, Started, Suspended, ToolResult
from swarm.log.state import changes
from swarm.models.langchain.model import as_messages
from swarm.support.calls import Call, Usage, new_id
from swarm.support.errors import ModelError, SwarmError, UsageError
from swarm.support.secrets import redact_error, remember_keys
from swarm.support.text import clip

_GIVEN = "given-"  # Marks the ids of input messages. Counting them would not do, since the graph may trim them.
_NOT_VALUES = ("messages", "active_agent", "structured_response", "remaining_steps", "is_last_step", "values", "notes")


@dataclass
class CompiledStep(Step):
    """One run, up to its answer, its handoff or its interrupts. It may have side effects, so it is never repeated.

    `told` holds the ids of the replies whose words and usage are in the log, and `done` those whose calls are too.
    `files` holds the digests of the attachments in its messages.
    """

    state: dict[str, Any] = field(default_factory=dict)
    interrupts: list[Interrupt] = field(default_factory=list)
    told: set[str] = field(default_factory=set)
    done: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    heard: float = field(default_factory=time.monotonic)

    async def reply(self) -> list[Entry]:
        member, branch, journal = self.member, self.branch, self.journal
        given: Any
        if suspended := branch.suspended:
            saver, self.files = await pauses.load_checkpoints(suspended.checkpoint, journal)
            resume, results = pauses.answers_to(suspended, branch)
            results += files.notices_for_answers(member, branch)
            given, self.told, self.done = Command(resume=resume), set(suspended.told), set(suspended.done)
        else:
            saver, given, results = InMemorySaver(), await self._input(), []
        await journal.record(*results, Started(member=True, **self.about))
        returned = await self._within_time(given, saver)
        entries = self._changes(returned)
        if self.interrupts and not returned:
            return [*entries, *await self._pause(saver)]
        if returned and returned.goto:
            return [*entries, *self._hand_off(returned.goto)]
        last = self._untold()[-1:]
        text = str(last[0].text) if last and not last[0].tool_calls else ""
        if isinstance(final := self._messages()[-1] if self._messages() else None, ToolMessage):
            text = str(final.text)  # its tool has return_direct
        if not text.strip():
            raise ModelError(f'The graph {member.name} added no answer to "messages".')
        output = to_jsonable_python(self.state.get("structured_response"), fallback=str)
        return [*entries, self._reply(self._untold(), text=text, output=output)]

    @property
    def _graph(self) -> Any:
        return cast(CompiledGraph, self.member.kind).graph

    async def _input(self) -> dict[str, Any]:
        member, state, window = self.member, self.journal.state, self.member.limits["context_tokens"]
        # It has no model of ours, so a colleague's writes the summary.
        model = next((model for other in self.roster.members.values() for model in other.models), None)
        if model and not self.journal.in_graph_state and has_long_talk(state, window):
            await compact(self.journal, self.retrier, model, window)
        seen = (view.without_calls(view.visible(t, member, self.branch.id), member.name) for t in state.turns[::-1])
        turns = (view.render_within(entries, member.name, "", back > 0, window) for back, entries in enumerate(seen))
        conversation = view.assemble("", prompt.prefaces(member, state, {}, {}, window), turns, window)[1:]
        conversation, self.files = await files.with_files(conversation, member, self.journal)
        messages = [*map(SystemMessage, self.journal.instructions), *as_messages(conversation)]
        for message in messages:
            message.id = _GIVEN + new_id()
        offered = {**deepcopy(state.values), "active_agent": member.agent.name, "values": deepcopy(state.values)}
        declared = getattr(self._graph, "channels", ())
        return {name: value for name, value in offered.items() if name in declared} | {"messages": messages}

    async def _within_time(self, given: Any, saver: InMemorySaver) -> Returned | None:
        member, seconds = self.member, self.time_limit
        runtime = runtime_for(self.journal, member.name, "", self.branch.id)
        context = surroundings(self.journal, **{RUNTIME: runtime}, checkpoint_ns="")
        task = asyncio.create_task(self._run(given, saver, runtime), context=context)
        try:
            while not task.done():
                if (left := (self.began if member.agent.timeout else self.heard) + seconds - time.monotonic()) <= 0:
                    raise ModelError(
                        f"The graph {member.name} timed out after {seconds:g} seconds: outcome unknown. "
                        f"If it needs longer, set agents.{member.agent.name}.timeout."
                    )
                await asyncio.wait([task], timeout=left)
            return task.result()
        except SwarmError:
            raise
        except Exception as error:
            raise ModelError(
                redact_error(f"The graph {member.name} failed: {type(error).__name__}: {error}")
            ) from error
        finally:
            task.cancel()

    async def _run(self, given: Any, saver: InMemorySaver, runtime: Any) -> Returned | None:
        graph = self._graph
        if self.member.hooks.output:
            leave_callers_stream()
        if not isinstance(graph, Pregel):
            self.state = await graph.ainvoke(given, {"configurable": {"thread_id": new_id()}}) or {}
            return None
        # It is given the whole thread each time, so its own checkpointer would repeat every message.
        graph = graph.copy({"checkpointer": saver, "store": graph.store or runtime.store})
        config: Any = {"recursion_limit": self.member.limits["model_calls"] * max(len(graph.nodes), 4)}
        modes: Any = ["messages", "custom", "values", "updates"]
        try:
            async for mode, data in graph.astream(
                given, config, context=runtime.context, stream_mode=modes, durability="exit"
            ):
                self.heard = time.monotonic()
                await self._take_in(mode, data, runtime)
        except ParentCommand as raised:
            command = raised.args[0]
            if isinstance(command.update, dict) and isinstance(messages := command.update.get("messages"), list):
                known = {message.id for message in self._messages()}
                added = [one for one in convert_to_messages(messages) if one.id is None or one.id not in known]
                self.state = {
                    **self.state,
                    "messages": [*self._messages(), *(one for one in added if one.type == "ai")],
                }
            return read_result(command)
        return None

    async def _take_in(self, mode: str, data: Any, runtime: Any) -> None:
        if mode == "custom":
            runtime.stream_writer(data)
        elif mode == "messages":
            # Middleware may ask a model too, for a summary or a verdict, and that is not for the user.
            piece, about = data
            if isinstance(piece, AIMessage) and not (
                "model" in self._graph.nodes and about["langgraph_node"] != "model"
            ):
                self.show(str(piece.text))
        elif mode == "updates":
            self.interrupts += data.get("__interrupt__", ())
        elif isinstance(data, dict):
            remember_keys()  # Its code may have set one.
            self.state = data
            await self._save_finished_calls()

    async def _save_finished_calls(self) -> None:
        results = {one.tool_call_id: one for one in self._messages() if isinstance(one, ToolMessage)}
        for message in self._replies():
            made = message.tool_calls
            if message.id in self.done or not made or any(call["id"] not in results for call in made):
                continue
            untold = [] if message.id in self.told else [message]
            calls = [Call(call["name"], call["args"]) for call in made]
            reply = self._reply(untold, text=str(message.text) if untold else "", calls=calls, inner=True)
            self.journal.add(*await checked_entries(self.member, self.journal, [reply]))
            for call, theirs in zip(calls, made, strict=True):
                result, about = results[theirs["id"] or ""], {"call": call.id, "tool": call.name, **self.about}
                text = clip(str(result.text), self.member.limits["result_characters"])
                outcome: Any = "error" if result.status == "error" else "ok"
                self.journal.add(Started(**about), ToolResult(text=text, outcome=outcome, **about))
            self.done.add(message.id or "")
            await self.journal.commit()
            self._forget_shown()

    def _messages(self) -> list[BaseMessage]:
        return [
            one for one in convert_to_messages(self.state.get("messages", [])) if not (one.id or "").startswith(_GIVEN)
        ]

    def _replies(self) -> list[AIMessage]:
        return [message for message in self._messages() if isinstance(message, AIMessage)]

    def _untold(self) -> list[AIMessage]:
        return [message for message in self._replies() if message.id not in self.told]

    def _reply(self, messages: Sequence[AIMessage], **more: Any) -> AssistantMessage:
        self.told |= {message.id for message in messages if message.id}
        usage = sum((_usage(message.usage_metadata) for message in messages), Usage())
        return AssistantMessage(usage=usage, seconds=self.seconds, **self.about, **more)

    def _words(self) -> str:
        return "".join(str(message.text) for message in self._untold()[-1:])

    def _changes(self, returned: Returned | None) -> list[Entry]:
        """The other keys of its state are the thread's values, as far as they are JSON data."""
        held, changed = self.journal.state.values, dict[str, Any]()
        own = {name: value for name, value in self.state.items() if name not in _NOT_VALUES and name[0] != "_"}
        for name, value in (own | (returned.values if returned else {})).items():
            with suppress(UsageError):
                changed |= changes(held | changed, {**held, **changed, name: value})
        return [Changed(values=changed, **self.about)] if changed else []

    def _hand_off(self, targets: list[str]) -> list[Entry]:
        member, branch = self.member, self.branch
        if branch.id != MAIN and not member.edges:  # its supervisor decides who is next
            text = f"{self._words()}\n\n{member.name} says that this is for {', '.join(targets)}.".strip()
            return [self._reply(self._untold(), text=text)]
        calls = [Call(member.handoff_tool(target)) for target in targets]
        return self.hand_off(self._reply(self._untold(), text=self._words(), calls=calls))

    async def _pause(self, saver: InMemorySaver) -> list[Entry]:
        asked = [pauses.pauses_for(one, self.branch) for one in {one.id: one for one in self.interrupts}.values()]
        reply = self._reply(self._untold(), text=self._words(), calls=[call for _, calls, _ in asked for call in calls])
        suspended = Suspended(
            checkpoint=await pauses.dump_checkpoints(saver, self.files, self.journal),
            interrupts=[interrupt for interrupt, _, _ in asked],
            told=sorted(self.told),
            done=sorted(self.done),
            **self.about,
        )
        waiting = [pause for _, _, own in asked for pause in own]
        if self.member.agent.approver == "operator":
            waiting = [for_operator(pause) if pause.needs == "approval" else pause for pause in waiting]
        return [reply, suspended, *waiting]


def _usage(said: Any) -> Usage:
    if not said:
        return Usage(1, None, None, None, cached=None)
    cached = said.get("input_token_details", {}).get("cache_read") or 0
    return Usage(1, said["input_tokens"], said["output_tokens"], None, said["total_tokens"], cached=cached)
