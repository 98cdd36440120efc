"""Read-only tools for a SQL database."""
