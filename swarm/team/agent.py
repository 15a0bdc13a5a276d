"""An agent as data. Each field is also a key of the team file. For those that name a kind, see `kind.py`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from swarm.support.errors import UsageError
from swarm.team.names import LONGEST, is_agent_name
from swarm.team.settings import Amount, Example, Guardrails, ModelSettings, check, check_fields
from swarm.tools.tool import Thread

Condition = Callable[[Thread], Any]


@dataclass
class Agent:
    """One member of a team.

    description  What other agents see.
    prompt       Its instructions: text, {"file": path}, or a function of the Thread.
    tools        Functions, LangChain tools, or references: "get_time", "tools.py:refund", "package.module:lookup".
    mcp          Names of the team's MCP servers, whose tools it also gets.
    handoffs     One-way edges, added to the ring's.
    conditions   For an edge's target, a function of the Thread: True opens the edge, a string is the refusal.
    approve      Tools, and `transfer_to_*` handoffs, that need a yes.
    approve_if   For a tool, f(arguments, thread): False needs no yes, True needs one, and text also describes the call.
    timeouts     Seconds for each tool that should not have `limits.tool_seconds`.
    background   Tools whose call returns at once. The result comes later, as an event.
    show         Tools whose results a customer sees.
    examples     Requests that it should serve.
    model        A name, a table of model settings, or a LangChain chat model.
    fallback     The agent that takes over when this one keeps failing.
    route_only   It must hand off, and may not answer.
    hand_back    The thread returns to the entry, or to the "sender" who handed over, once it has answered.
    context      It sees "all" of the thread, the "messages" without colleagues' tool traffic, or only its "task".
    writes       Notes that it may save with `write_note(name, text)`. It also reads these.
    reads        Notes that are shown to it.
    sends        Notes that it may give as its answer, word for word, with `send_note(name)`.
    team         Another team (a Team, a bundled name or a file), which is this member.
    graph        A compiled LangGraph agent, or a reference to one, which is this member.
    human        This member is a person.
    approver     Who decides its gated calls: the "user" or an "operator".
    a2a          The URL of another service's agent, which is this member. `a2a_token_env` names its token's variable.
    timeout      Seconds that a compiled or remote agent may take, or a person before their fallback takes over.
    on_enter     f(thread), run when the conversation is handed to it. What it changes is saved.
    guardrails   Checks on the user's messages ("input") and on its own words ("output").
    around_model, around_tool  Hooks f(request, thread, proceed) around each of its model calls and tool calls.
    output       The type of its answer.
    client_tools It is also offered the tools that a request brings, which the client runs.
    memory       It can `remember` and `forget` facts about the thread's user, and is shown those that matter.
    knowledge    A folder of documents, or a retriever f(query, thread). It is shown the passages that matter.
    """

    name: str
    _: KW_ONLY
    description: str = ""
    prompt: Any = ""
    tools: Sequence[Any] = ()
    mcp: Sequence[str] = ()
    handoffs: Sequence[str] = ()
    conditions: Mapping[str, str | Condition] = field(default_factory=dict)
    approve: Sequence[str] = ()
    timeouts: Mapping[str, Amount] = field(default_factory=dict)
    examples: Sequence[str | Example] = ()
    model: Any = None
    fallback: str | None = None
    route_only: bool = False
    hand_back: bool | Literal["sender"] = False
    context: Literal["all", "messages", "task"] = "all"
    writes: Sequence[str] = ()
    reads: Sequence[str] = ()
    sends: Sequence[str] = ()
    team: Any = field(default=None, metadata={"kind": "swarm.graph.members.nested:NestedTeam"})
    graph: Any = field(default=None, metadata={"kind": "swarm.graph.members.compiled:CompiledGraph"})
    timeout: Amount | None = None
    approve_if: Mapping[str, Any] = field(default_factory=dict)
    on_enter: Any = None
    guardrails: Guardrails = field(default_factory=Guardrails)
    around_model: Sequence[Any] = ()
    around_tool: Sequence[Any] = ()
    output: Any = None
    human: bool = field(default=False, metadata={"kind": "swarm.graph.members.person:Person"})
    approver: Literal["user", "operator"] = "user"
    memory: bool = False
    a2a: str | None = field(default=None, metadata={"kind": "swarm.graph.members.remote:Remote"})
    a2a_token_env: str | None = None
    background: Sequence[str] = ()
    show: Sequence[str] = ()
    knowledge: Any = None
    client_tools: bool = False

    def __post_init__(self) -> None:
        if not is_agent_name(self.name):
            raise UsageError(
                f"agents.{self.name} has a name that providers refuse. "
                f"Use up to {LONGEST} letters and digits of any script, _ and -, and start with a letter or digit."
            )
        check_fields(self, f"agents.{self.name}.")
        check_model(self.model, f"agents.{self.name}.model")


def check_model(model: Any, where: str) -> None:
    if isinstance(model, Mapping):
        check(model, ModelSettings, where, ModelSettings)
    elif not (model is None or isinstance(model, str) or hasattr(model, "astream")):
        raise UsageError(f"{where} should be a name, a table of model settings or a chat model, not {model!r:.80}.")
