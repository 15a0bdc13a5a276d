"""Teams as data: agents, tools, edges and the team file."""
