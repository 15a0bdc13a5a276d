"""A retriever of one page, and an answer that cites it."""

import os
from pathlib import Path

SOURCE = {
    "number": 1,
    "title": "Returns",
    "url": "https://shop.example/r",
    "file": "r.md",
    "passage": "Within a month.",
}
ANSWER = "30 days [1]."
CITED = f"{ANSWER}\n\n[1] Returns <https://shop.example/r>\n> “Within a month.”"


def returns(query, thread):
    return [SOURCE | {"text": SOURCE["passage"]}]


def write_team(**changes):
    """The same retriever, in a team for the command."""
    page = SOURCE | {"text": SOURCE["passage"]} | changes
    Path("pages.py").write_text(f"def find(query, thread):\n    return [{page!a}]\n")
    Path("team.toml").write_text('[agents.clerk]\nprompt = "<clerk>"\nknowledge = "pages.py:find"\n')
    os.environ["SWARM_TEAM"] = "team.toml"
