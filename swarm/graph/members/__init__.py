"""The kinds of member. Each is a subclass of `team.kind.Kind`, named by the key of `Agent` that declares it."""
