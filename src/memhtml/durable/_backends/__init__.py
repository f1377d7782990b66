"""The databases that hold durable state: SQLite and PostgreSQL."""
