"""SQLite and PostgreSQL, and the tables that both have."""
