"""Cases: conversations, and what should happen in them."""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from swarm.comparison.cases.schema import Case, Checks, SimulatedCase, StandIn, listed, problem_in
from swarm.comparison.cases.sheets import rows_of
from swarm.graph.requests import check_message
from swarm.log.state import changes
from swarm.support.errors import UsageError, nearest
from swarm.support.files import read_text
from swarm.support.network import is_web_address
from swarm.team.resolved import require

MAX_FILE_BYTES = 50_000_000
Warn = Callable[[str], None]


@dataclass(frozen=True)
class Names:
    """The agents and tools that cases may name.

    `handoffs` can be approved too. `typed` is false if no agent gives a typed answer.
    `files` are those of the knowledge, or None if a retriever may give any.
    """

    agents: Collection[str]
    tools: Collection[str]
    handoffs: Collection[str] = ()
    typed: bool = True
    files: Collection[str] | None = None

    def check(self, case: Case, warn: Warn = lambda text: None) -> None:
        changes({}, case.values)  # refuses what a thread cannot hold
        for said in case.history:
            if said.agent is not None and said.role == "assistant":
                require(said.agent, self.agents, "history", "an agent")
        for turn in case.turns:
            changes({}, turn.set_values)
            if turn.staff and turn.staff.hand_to:
                require(turn.staff.hand_to, self.agents, "staff.hand_to", "an agent")
        for message, checks in case.judged:
            check_message(message)
            self._check_names(checks, warn)
        for results in (case.results, *(turn.results for turn in case.turns)):
            for tool, given in results.items():
                require(tool, self.tools, "results", "a tool of this team")
                for stand_in in listed(given):
                    changes({}, stand_in.values if isinstance(stand_in, StandIn) else {})

    def _check_names(self, checks: Checks, warn: Warn) -> None:
        for agent in checks.agents:
            require(agent, self.agents, "agent", "an agent")
        named = {"tools": checks.tools or (), "arguments": checks.arguments, "never_tools": listed(checks.never_tools)}
        for key, tools in named.items():
            for tool in tools:
                require(tool, self.tools, key, "a tool of this team")
        for source in listed(checks.sources):
            if self.files is not None and source not in self.files and not is_web_address(source):
                advice = nearest(source, get_close_matches(source[:200], self.files, 5, 0))
                raise UsageError(f'sources names "{source}", which is not a file of the team\'s knowledge. {advice}')
        # Not refused, since the tools of a compiled graph are not known.
        for tool in checks.approve if isinstance(checks.approve, dict) else ():
            if tool not in self.tools and tool not in self.handoffs:
                warn(f'approve names "{tool}", which is not a tool of this team. {nearest(tool, self.tools)}')
        if isinstance(checks.output, str) and not self.typed:
            warn('"output" is ignored: no agent has a typed answer. For a text in the reply, use "contains".')
            checks.output = None


def read_cases(path: Path, names: Names, warn: Warn = lambda text: None) -> list[Case]:
    """`warn` is told once of each thing that is ignored, however many lines have it."""
    tabular = path.suffix.lower() in (".csv", ".tsv", ".txt")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise UsageError(f"{path} is a workbook. Save its sheet as CSV.")
    text = read_text(path, MAX_FILE_BYTES)
    warnings: dict[str, set[int]] = {}

    def note(number: int, warning: str) -> None:
        warnings.setdefault(warning, set()).add(number)

    rows = rows_of(path, text, names.agents, note) if tabular and not text.lstrip().startswith("{") else _lines(text)
    cases: dict[str, Case] = {}
    for number, read in rows:
        try:
            data = read()
            simulated = isinstance(data, dict) and "turns" not in data and ("goal" in data or "persona" in data)
            case = (SimulatedCase if simulated else Case).model_validate(data, context=partial(note, number))
            case.id = str(case.id) or f"line {number}"
            names.check(case, partial(note, number))
            if cases.setdefault(case.id, case) is not case:
                raise UsageError(f'another case has the id "{case.id}".')
        except ValidationError as error:
            where, problem = problem_in(error)
            raise UsageError(f"{path}, line {number}: {where or 'the case'}: {problem}") from None
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            raise UsageError(f"{path}, line {number} is not JSON: {cause}. Each line holds one whole case.") from None
        except UsageError as error:
            raise UsageError(f"{path}, line {number}: {error}") from None
    if not cases:
        raise UsageError(f"{path} holds no cases.")
    for warning, lines in warnings.items():
        others = f" and {len(lines) - 1} more" if len(lines) > 1 else ""
        warn(f"{path}, line {min(lines)}{others}: {warning}")
    return list(cases.values())


def _lines(text: str) -> Iterator[tuple[int, Callable[[], Any]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if stripped := line.lstrip("\ufeff").strip():  # files joined with cat keep their byte-order marks
            yield number, partial(json.loads, stripped)
