"""OpenAI's two wires, chat completions and Responses, as any compatible endpoint speaks them."""
