"""A team's edges, drawn for a terminal or as Mermaid."""

import re
from collections.abc import Iterator

from rich.cells import cell_len

from swarm.team.edges import edges_of
from swarm.team.spec import Team, members


def as_text(team: Team, routing: str) -> str:
    return "\n".join(_text(team, routing))


def as_mermaid(team: Team, routing: str) -> str:
    return "\n".join(["flowchart LR", *(f"  {line}" for line in _mermaid(team, routing, "n"))])


def _text(team: Team, routing: str) -> Iterator[str]:
    yield f"{team.name} ({routing})"
    if routing == "single":
        merged = [name for name, member in members(team).items() if member.kind.under_single != "beside"]
        yield f"{team.entry} holds the prompts and tools of {', '.join(merged)}"
        for _, name, label in edges_of(team, routing):
            yield f"  ─▶ {name}{members(team)[name].kind.tag}" + (f"  ({label})" if label else "")
        return
    if routing == "swarm" and len(team.ring) > 2:
        ring = f"╭─▶ {' ◀─▶ '.join(team.ring)} ◀─╮"
        yield from ("", ring, f"╰{'─' * (cell_len(ring) - 2)}╯")
    edges = edges_of(team, routing)
    yield ""
    for name, member in members(team).items():
        tools = ", ".join(tool + " (needs approval)" * (tool in member.agent.approve) for tool in member.tools)
        yield (name + member.kind.tag + " (entry)" * (name == team.entry) + (f"  [{tools}]" if tools else ""))
        own = [(target, label) for source, target, label in edges if source == name]
        for place, (target, label) in enumerate(own, 1):
            yield f"  {'└' if place == len(own) else '├'}─▶ {target}" + (f"  ({label})" if label else "")
        if member.team:
            yield from (f"  │ {line}".rstrip() for line in _text(member.team, member.team.routing))


def _mermaid(team: Team, routing: str, prefix: str) -> Iterator[str]:
    # Names go only in labels: "end" and "graph" are fine for an agent, and keywords in Mermaid.
    ids = {name: f"{prefix}{place}" for place, name in enumerate(members(team))}
    for name, member in members(team).items():
        if routing == "single" and name != team.entry and member.kind.under_single != "beside":
            continue
        if member.team and routing != "single":
            yield f'subgraph {ids[name]}["{name}"]'
            yield from (f"  {line}" for line in _mermaid(member.team, member.team.routing, f"{ids[name]}_"))
            yield "end"
        else:
            shown = name + member.kind.tag
            yield f'{ids[name]}(["{shown}"])' if name == team.entry else f'{ids[name]}["{shown}"]'
    edges = edges_of(team, routing)
    for place, (source, target, label) in enumerate(edges):
        if label:
            yield f'{ids[source]} -.->|"{_mermaid_text(label)}"| {ids[target]}'
        elif (target, source, "") not in edges[:place]:
            yield f"{ids[source]} {'<-->' if (target, source, '') in edges else '-->'} {ids[target]}"


def _mermaid_text(text: str) -> str:
    """A condition's name can be any string, so whatever could end the label or be markup becomes an entity."""
    return re.sub(r"[^\w ,]", lambda found: f"#{ord(found[0])};", text)
