"""The typed log of a thread, and the one reducer that turns it into state and events. It needs no LangGraph."""
