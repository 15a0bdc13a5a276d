"""Which class runs a member that has no model of ours."""

from swarm.graph.members.compiled import SubgraphRun
from swarm.graph.members.remote import RemoteRun
from swarm.graph.seats import Seat
from swarm.team.remote import Remote


def run_class(seat: Seat) -> type[SubgraphRun] | type[RemoteRun]:
    return RemoteRun if isinstance(seat.graph, Remote) else SubgraphRun
