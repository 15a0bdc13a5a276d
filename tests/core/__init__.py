"""How a turn behaves, whatever models, providers, tools and machines do."""
