"""An MCP server over standard input and output, with a tool for each kind of result."""

from mcp.server.fastmcp import FastMCP, Image
from pydantic import BaseModel

server = FastMCP("test", log_level="CRITICAL")


class Customer(BaseModel):
    name: str
    email: str


@server.tool()
def find_email(name: str):
    return f"{name}@example.com"


@server.tool()
def find_record(name: str):
    return {"email": f"{name}@example.com"}


@server.tool()
def get_customer(name: str) -> Customer:
    return Customer(name=name, email=f"{name}@example.com")


@server.tool()
def list_emails(name: str) -> list[str]:
    return [f"{name}@example.com", "other@example.com"]


@server.tool()
def send(email: str) -> str:
    return f"Sent to {email}"


@server.tool()
def draw():
    return ["A chart.", Image(data=b"\x89PNG" * 1000, format="png")]


@server.tool()
def fail():
    raise ValueError("No such customer.")


if __name__ == "__main__":
    server.run()
