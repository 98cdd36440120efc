"""Tools from `langchain-mcp-adapters`, against a real server in a subprocess."""

import sys
from pathlib import Path

import pytest

from langchain_fnextract import Caller
from tests.server import calls, says

pytestmark = pytest.mark.heavy

CONNECTION = {
    "transport": "stdio",
    "command": sys.executable,
    "args": [str(Path(__file__).with_name("mcp_server.py"))],
}
PLAN = """
send(email=find_email(name="ada"))
send(email=find_record(name="ada")["email"])
send(email=get_customer(name="ada").email)
send(email=list_emails(name="ada")[0])
"""


async def test_text_structured_image_and_error_results(server, llm):
    from langchain_mcp_adapters.client import MultiServerMCPClient
    from langchain_mcp_adapters.tools import load_mcp_tools

    async with MultiServerMCPClient({"test": CONNECTION}).session("test") as session:
        tools = await load_mcp_tools(session)
        server.script(says(PLAN), says("Sent."))
        outcome = await Caller(tools, llm, style="python").ainvoke("Go.")
        assert [call.result for call in outcome.calls if call.name == "send"] == [
            "Sent to ada@example.com"
        ] * 4

        server.script(calls(("draw", {}), ("send", {"email": "a"}), ("fail", {})), says("Done."))
        outcome = await Caller(tools, llm).ainvoke("Go.")
    image_text, text, error_text = (message["content"] for message in server.requests[-1]["messages"][-3:])
    assert (image_text, text) == (
        "A chart.\n<image, image/png: its contents can't be shown here>",
        "Sent to a",
    )
    assert outcome.calls[0].result[1]["base64"].startswith("iVBOR")
    assert (outcome.calls[2].status, "No such customer." in error_text) == ("failed", True)
