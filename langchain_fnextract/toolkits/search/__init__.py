"""A web search tool."""
