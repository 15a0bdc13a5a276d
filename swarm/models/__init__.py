"""From a name to a model, and from a request to a reply that can be trusted."""
