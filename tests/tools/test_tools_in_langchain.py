from datetime import date
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.tools import InjectedState, ToolRuntime
from langchain_core.tools import tool
from langchain_tests.integration_tests import ToolsIntegrationTests
from langchain_tests.unit_tests import ToolsUnitTests

from langchain_fnextract import as_tool
from tests.server import calls, says


def get_tide(port: str, on: date, config: str = "day"):
    """Tide table.

    Parameters
    ----------
    port : str
        The harbour's name.
    """
    return f"{port}, {on:%A} {config}"


class ToolTestParameters:
    @property
    def tool_constructor(self):
        return as_tool(get_tide)

    @property
    def tool_invoke_params_example(self):
        return {"port": "Oban", "on": "2026-03-09"}


class TestUnit(ToolTestParameters, ToolsUnitTests):
    pass


class TestIntegration(ToolTestParameters, ToolsIntegrationTests):
    pass


class TestWrapped(ToolTestParameters, ToolsIntegrationTests):
    @property
    def tool_constructor(self):
        return as_tool(tool(get_tide))


@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_agent_calls_the_tool_and_repairs_invalid_arguments(server, llm, mode):
    server.script(
        calls(("get_tide", {"prot": "Oban", "on": "2026-03-09"})),
        calls(("get_tide", {"port": "Oban", "on": "9 March 2026", "config": "night"})),
        says("High water is at noon."),
    )
    agent, question = create_agent(llm, [as_tool(get_tide)]), {"messages": [("user", "Tide at Oban?")]}
    state = agent.invoke(question) if mode == "sync" else await agent.ainvoke(question)

    tool_definition = server.requests[0]["tools"][0]["function"]
    assert tool_definition["parameters"]["properties"]["port"]["description"] == "The harbour's name."
    assert "did you mean 'port'?" in server.requests[1]["messages"][-1]["content"]
    assert server.requests[2]["messages"][-1]["content"] == "Oban, Monday night"
    assert state["messages"][-1].content == "High water is at noon."


def count_messages(label: str, messages: Annotated[list, InjectedState("messages")], runtime: ToolRuntime):
    """Count the messages."""
    return f"{label} {len(messages)} {runtime.tool_call_id}"


@pytest.mark.parametrize("source", [count_messages, tool(count_messages)], ids=["function", "BaseTool"])
def test_agent_injects_state_and_runtime(server, llm, source):
    server.script(calls(("count_messages", {"label": "seen", "messages": []})), says("Two."))
    create_agent(llm, [as_tool(source)]).invoke({"messages": [("user", "How many?")]})

    assert list(server.requests[0]["tools"][0]["function"]["parameters"]["properties"]) == ["label"]
    assert server.requests[1]["messages"][-1]["content"] == "seen 2 call_0"
