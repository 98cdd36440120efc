"""The plain chain: one prompt, one request, and the schema's instance or an error."""

from typing import Any

from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from ..errors import InvalidArgumentsError, truncate_repr
from ..models import Request, Requester, resolve_model
from ..models.choice import Model
from ..prompts import ExtractionPrompter, extraction_prompt
from ..prompts.examples import ExamplePool, ExampleSource
from ..prompts.native import NativeStrategy
from ..prompts.texts import format_issues
from ..records.citations import attach_quotes
from ..records.fields import FieldIndex
from ..records.grounding import build_tree, find_unquoted_values
from ..records.tree import from_json_value, to_json_value
from ..schema import as_schema
from ..text.conventions import Conventions
from .inputs import ExtractionInput, RawInput, load_input
from .patch import add_call


def create_extraction_chain(
    model: Model | str | None, schema: Any, examples: ExampleSource = ()
) -> Runnable[Any, Any]:
    """Return `extraction_prompt()` piped into the model, with no chunks, repair or evidence.

    It takes `{"text": ..., "examples": ...}`, and raises where LangChain would give None or part of a reply.
    """
    output_schema = as_schema(schema)
    fields = FieldIndex(output_schema)
    requester = Requester(resolve_model(model), max_concurrency=1024)
    strategy = NativeStrategy(requester)
    prompter = ExtractionPrompter(strategy, output_schema, fields, None)
    default_pool = ExamplePool(examples, output_schema, fields)

    def build_variables(source: RawInput) -> dict[str, Any]:
        loaded = load_input(source)
        text = loaded.document.text
        pool = (
            default_pool if loaded.examples is None else ExamplePool(loaded.examples, output_schema, fields)
        )
        messages = prompter.format_examples(pool.select_examples(text))
        system_messages = [SystemMessage(loaded.instructions)] if loaded.instructions else []
        return {"text": text, "examples": [*system_messages, *messages, *loaded.history]}

    def build_request(prompt: PromptValue) -> Request:
        return Request(prompt.to_messages(), prompter.complete_functions.tools, "required")

    def request_value(prompt: PromptValue, config: RunnableConfig) -> Any:
        return _parse_reply(prompter, requester.send(build_request(prompt), config), prompt)

    async def arequest_value(prompt: PromptValue, config: RunnableConfig) -> Any:
        return _parse_reply(prompter, await requester.asend(build_request(prompt), config), prompt)

    chain = (
        RunnableLambda(build_variables, name="variables")
        | extraction_prompt()
        | RunnableLambda(request_value, arequest_value, name="structured_output")
    )
    return chain.with_types(
        input_type=ExtractionInput, output_type=schema if isinstance(schema, type) else None
    )


def _parse_reply(prompter: ExtractionPrompter, message: AIMessage, prompt: PromptValue) -> Any:
    """Return the schema's instance from all calls in `message`, or raise a `ReplyError`."""
    schema, fields = prompter.schema, prompter.fields
    text = str(prompt.to_messages()[-1].text)
    reply = prompter.parse_values(message, Conventions(text))
    if reply.error:
        raise reply.error
    tree, *other_calls = (attach_quotes(from_json_value(value), fields) for value in reply.values)
    for call in other_calls:
        if conflicting_values := to_json_value(add_call(tree, call)):
            raise InvalidArgumentsError(
                f"The reply gives a second, different {schema.name}: {truncate_repr(conflicting_values)}. "
                "Ask for a list."
            )
    value = to_json_value(tree)
    typed_value, issues = schema.check(value)
    if not issues and fields.has_verbatim:
        issues = find_unquoted_values(build_tree(value, fields, text), value, fields)
    if issues:
        raise InvalidArgumentsError(
            f"The reply doesn't fit {schema.name}. {format_issues(issues)}. Extractor repairs such replies."
        )
    return typed_value
