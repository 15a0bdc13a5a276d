"""Where threads are kept: the transcript, the checkpointer and the lock, on SQLite or Postgres."""
