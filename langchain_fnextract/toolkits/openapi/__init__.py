"""Tools for the operations of a REST API."""
