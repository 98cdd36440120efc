"""The database output, which needs the `sql` extra."""
