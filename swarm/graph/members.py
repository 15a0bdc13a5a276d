"""Which class runs a member that has no model of ours."""

from swarm.graph.seats import Seat
from swarm.graph.subgraph_agent import SubgraphRun


def run_class(seat: Seat) -> type[SubgraphRun]:
    return SubgraphRun
