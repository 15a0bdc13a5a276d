"""Cases: conversations, and what should happen in them."""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError, model_validator

from swarm.chat import check_message
from swarm.comparison.attribution import served_by
from swarm.comparison.sheets import rows_of
from swarm.errors import UsageError
from swarm.files import read_text
from swarm.log.entries import SetValues, ToolResult
from swarm.log.state import changes
from swarm.team.spec import require
from swarm.threads.reading import last_end, turns_in
from swarm.threads.store import Store

MAX_FILE_BYTES = 50_000_000


class _Shape(BaseModel, strict=True):
    """Other keys are a file's own business, unless they look like a slip that would switch a check off."""

    @model_validator(mode="before")
    @classmethod
    def _no_misspellings(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            close = key not in cls.model_fields and get_close_matches(key.strip().lower(), cls.model_fields, 1, 0.75)
            if close and close[0] not in data:
                raise ValueError(f'"{key}" is not a known key. Did you mean "{close[0]}"?')
        return data


class Said(_Shape):
    role: Literal["user", "assistant"]
    content: str
    agent: str | None = None


class Expected(_Shape):
    user: str
    agent: str | list[str] | None = None
    tools: list[str] | None = None
    contains: str | list[str] | None = None
    results: dict[str, str] = {}

    @property
    def agents(self) -> list[str]:
        return [self.agent] if isinstance(self.agent, str) else self.agent or []

    @property
    def texts(self) -> list[str]:
        return [self.contains] if isinstance(self.contains, str) else self.contains or []


class Case(_Shape):
    id: str | int = ""
    labels: str | None = None
    history: list[Said] = []
    values: dict[str, Any] = {}
    turns: Annotated[list[Expected], Field(min_length=1)]


@dataclass(frozen=True)
class Names:
    """The agents and tools that cases may name."""

    agents: Collection[str]
    tools: Collection[str]

    def check(self, case: Case) -> None:
        changes({}, case.values)  # refuses what a thread cannot hold
        for said in case.history:
            if said.agent is not None and said.role == "assistant":
                require(said.agent, self.agents, "history", "an agent")
        for turn in case.turns:
            check_message(turn.user)
            for agent in turn.agents:
                require(agent, self.agents, "agent", "an agent")
            for key, tools in (("tools", turn.tools or ()), ("results", turn.results)):
                for tool in tools:
                    require(tool, self.tools, key, "a tool of this team")


def read_cases(path: Path, names: Names) -> list[Case]:
    tabular = path.suffix.lower() in (".csv", ".tsv", ".txt")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UsageError(f"{path} is a workbook. Save its sheet as CSV.")
    text = read_text(path, MAX_FILE_BYTES, legacy="cp1252" if tabular else None)
    rows = rows_of(path, text, names.agents) if tabular and not text.lstrip().startswith("{") else _lines(text)
    cases: dict[str, Case] = {}
    for number, read in rows:
        try:
            case = Case.model_validate(read())
            case.id = str(case.id) or f"line {number}"
            names.check(case)
            if cases.setdefault(case.id, case) is not case:
                raise UsageError(f'another case has the id "{case.id}".')
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(str(step) for step in problem["loc"] if step != "str") or "the case"
            raise UsageError(
                f"{path}, line {number}: {where}: {problem['msg'].removeprefix('Value error, ')}"
            ) from None
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            raise UsageError(f"{path}, line {number} is not JSON: {cause}. Each line holds one whole case.") from None
        except UsageError as error:
            raise UsageError(f"{path}, line {number}: {error}") from None
    if not cases:
        raise UsageError(f"{path} holds no cases.")
    return list(cases.values())


def case_of_thread(store: Store, prefix: str, names: Names) -> Case:
    """A saved thread, whose own agents and tools are what is expected, and whose results stand in for the tools."""
    row = store.find(prefix)
    rows = store.entries(row.thread_id)
    turns = []
    known: dict[str, str] = {}
    for turn in turns_in(rows):
        calls = [entry for entry in turn if isinstance(entry, ToolResult) and entry.tool in names.tools]
        ran = [entry for entry in calls if entry.outcome in ("ok", "error", "unknown")]
        results = {call.tool: "\n".join(e.text for e in ran if e.tool == call.tool) for call in ran}
        known = results | known
        expected = Expected(user=turn[0].text, results=results)
        if last_end(turn).status == "done":
            expected.tools = list(dict.fromkeys(call.tool for call in calls if call.outcome != "refused"))
            served = [agent for agent in served_by(turn)[0] if agent in names.agents]
            expected.agent = served if row.routing != "single" else None
        turns.append(expected)
    if not turns:
        raise UsageError(f'The thread "{row.thread_id}" has no turns.')
    for expected in turns:  # another routing may make a call a turn sooner or later, and it must not happen again
        expected.results = known | expected.results
    given = (entry for entry in (one.entry for one in rows) if isinstance(entry, SetValues))
    values = {key: value for entry in given for key, value in entry.values.items()}
    return Case(id=row.thread_id, labels="taken from saved threads", values=values, turns=turns)


def _lines(text: str) -> Iterator[tuple[int, Callable[[], Any]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if stripped := line.lstrip("\ufeff").strip():  # files joined with cat keep their byte-order marks
            yield number, partial(json.loads, stripped)
