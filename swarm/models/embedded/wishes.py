"""Whether the user has ordered an action. A question, a refusal or a what-if must not set one off."""

from swarm.models.briefing import Briefing, Profile
from swarm.models.embedded.choosing import FAMILIAR, nearest
from swarm.models.embedded.inference.embedding import Embedder
from swarm.models.embedded.judging import SURE, Intent, Judge
from swarm.models.embedded.tool import Tool

# A request this similar to one of a tool's examples gets a bonus, in nats.
SAME_AS_AN_EXAMPLE, EXAMPLES_WORTH = 0.75, 2
NATS = 4  # for a whole unit of similarity, below that


def how_wanted(embedder: Embedder, judge: Judge, briefing: Briefing, agent: Profile, tool: Tool, request: str) -> float:
    """In nats: the model's opinion, and how much more the request is like the tool's examples than like others."""
    if judge.intends(request, Intent.WAS_IT_DONE) > 0 or judge.intends(request, Intent.OWN) > SURE:
        return -1
    taught = 0.0
    if tool.examples:
        own = nearest(embedder, request, [sample.user for sample in tool.examples])
        others = nearest(embedder, request, ["", *(one.user for one in agent.examples if one.tool != tool.name)])
        taught = EXAMPLES_WORTH if own >= SAME_AS_AN_EXAMPLE else max(NATS * (own - max(others, FAMILIAR)), 0)
    taught += judge.intends(request, Intent.ACTION) > SURE
    odds = judge.is_ordered(tool, request) + taught
    # A bare "yes" and a correction need the last turn, which can only confuse a request on another subject.
    last = briefing.history[-1:]
    follows = any(step.tool == tool.name or "?" in step.text for past in last for step in past.steps)
    if odds <= 0 and last and (follows or judge.intends(request, Intent.ACTION) > 0):
        return judge.is_ordered(tool, request, last[0]) + taught
    return odds
