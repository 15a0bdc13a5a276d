"""What a model is sent: its prompt, its view of the thread, and the summary that keeps that view small."""
