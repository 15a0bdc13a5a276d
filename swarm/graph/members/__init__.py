"""The kinds of member that a team can have: a model, a compiled graph, a remote agent and a person."""
