"""Extraction as a forced call to one function: its prompt, and the values in its reply."""

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, is_dataclass, replace
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from pydantic import BaseModel

from ..documents import render_page_image
from ..documents.document import PageImage
from ..errors import ReplyError, SchemaError, truncate_repr
from ..models import Request, Steps
from ..records.citations import add_quote_properties
from ..records.fields import FieldIndex
from ..replies import RawCall, make_call_id, parse_json, parse_reply
from ..schema import Path, Schema, as_schema, to_tool_names
from ..schema.dialects import share_definitions, to_provider_schema
from ..schema.markers import VERBATIM
from ..schema.nodes import Node, map_children
from ..text.conventions import Conventions
from . import texts
from .examples import ExamplePool, ExampleSelection, list_examples, unpack_example
from .native import NativeStrategy, build_tool_turns
from .strategy import Function, FunctionSet, Prompt, PromptStrategy, RepairFeedback


@dataclass(frozen=True)
class ExtractionTask:
    """One chunk's text and examples. `is_partial` says that the document has other chunks."""

    text: str
    examples: ExampleSelection
    is_partial: bool = False
    conventions: Conventions | None = None
    """The number and date conventions of the complete document."""
    context: str = ""
    """Excerpts from the rest of the document."""
    history: tuple[BaseMessage, ...] = ()
    """The other turns of a prompt that was piped into the extractor."""
    note: str = texts.PARTIAL_TEXT_NOTE
    """What the system message says about a partial text."""
    page_images: tuple[PageImage, ...] = ()
    """Rendered for each request, so that only the requests in flight hold images."""


@dataclass
class ExtractionReply:
    """The coerced values of a reply, one for each call."""

    values: list[dict[str, Any]]
    error: ReplyError | None = None
    """The error of another call in the reply, which can't be parsed."""
    warnings: dict[Path, str] = field(default_factory=dict)
    """Reasons to review the first value, by path."""
    withdrawn_value: dict[str, Any] | None = None
    """A value that the model withdrew with low confidence, which is reported as a conflict."""
    is_final: bool = False
    """Whether repair is skipped, because the text is irrelevant to the schema."""


class ExtractionPrompter:
    """Builds the requests for one schema through a strategy, and reads their replies."""

    chunk_size = 8000
    """The default for a model whose token limits are unknown."""
    max_repairs = 2
    max_context_length: int | None = None
    """The characters of excerpts that a chunk may get from the rest of the document."""
    supports_follow_up = True
    """Whether the model is asked to settle disagreements, and to reread a chunk with the open record."""

    def __init__(
        self, strategy: PromptStrategy, schema: Schema, fields: FieldIndex, instructions: str | None
    ) -> None:
        self.strategy, self.schema, self.fields, self.instructions = strategy, schema, fields, instructions
        [self.name] = strategy.assign_names([schema.name])
        # A schema that can't be sent fails here, and not at the first text.
        relaxed_node, complete_node = (
            to_provider_schema(_describe_quotes(add_quote_properties(node)), self.name)
            for node in (fields.relaxed_schema, fields.root)
        )
        partial_node = _allow_fragments(relaxed_node)
        if strategy.profile.supports_references:
            nodes = complete_node, relaxed_node, partial_node
            complete_node, relaxed_node, partial_node = map(share_definitions, nodes)
        self.complete_functions = FunctionSet(
            [_SchemaFunction(self.name, schema, complete_node, relaxed_node)]
        )
        self._partial_functions = FunctionSet(
            [_SchemaFunction(self.name, schema, partial_node, partial_node)]
        )

    @cached_property
    def prompt_length(self) -> int:
        """The characters that the schema and instructions add to each request."""
        definitions = json.dumps(self.complete_functions.definitions)
        return len(definitions) + len(texts.format_extraction_task(self.instructions))

    def create_task(self, text: str, pool: ExamplePool, *, is_partial: bool) -> ExtractionTask:
        return ExtractionTask(text, pool.select_examples(text), is_partial)

    def build_request(self, task: ExtractionTask, feedback: RepairFeedback | None = None) -> Request:
        messages = list(task.history)
        if task.context:
            context_text = f"{texts.CONTEXT_NOTE}\n\n{task.context}"
            messages += [HumanMessage(context_text), AIMessage(texts.FEEDBACK_ACKNOWLEDGEMENT)]
        notes = [task.note] if task.is_partial else []
        if task.page_images:
            notes.append(texts.PAGE_IMAGES_NOTE)
        prompt = Prompt(
            functions=self._partial_functions if task.is_partial else self.complete_functions,
            messages=[*messages, _build_text_message(task)],
            examples=self.format_examples(task.examples),
            notes=notes,
            extraction_task=texts.format_extraction_task(self.instructions),
            feedback=feedback,
        )
        request = self.strategy.build_request(prompt)
        return replace(request, page_image_count=len(task.page_images)) if task.page_images else request

    def format_examples(self, selection: ExampleSelection) -> list[BaseMessage]:
        """Return the examples' turns. Messages from the user are unchanged if the format supports them."""
        if selection.messages and (isinstance(self.strategy, NativeStrategy) or not selection.examples):
            return list(selection.messages)
        messages: list[BaseMessage] = []
        for index, example in enumerate(selection.examples):
            call = RawCall(self.name, example.value, make_call_id(index, example.text))
            messages += [HumanMessage(example.text), *self.strategy.format_example_reply([call])]
        return messages

    def read_reply(
        self, message: AIMessage, task: ExtractionTask, *, is_repair: bool
    ) -> Steps[ExtractionReply]:
        """Return the values in `message`. A subclass may yield further requests to check them."""
        yield from ()
        return self.parse_values(message, task.conventions)

    def parse_values(self, message: AIMessage, conventions: Conventions | None = None) -> ExtractionReply:
        reply = parse_reply(message, self.complete_functions.schemas, keep_malformed=True)
        result = ExtractionReply([])
        for call in reply.calls or [RawCall(self.name, self._parse_bare_value(reply.text))]:
            value = self.schema.mend(call.args, conventions)
            # There is only one function, so arguments that match it are accepted under any name.
            fits_schema = type(value) is dict and value.keys() & self.schema.json_schema.get("properties", {})
            if call.error and not fits_schema:
                result.error = call.error
            elif type(value) is dict:
                result.values.append(value)
            elif type(value) is list and all(type(item) is dict for item in value):
                result.values += [self.schema.mend(item, conventions) for item in value or [{}]]
            else:
                error_text = f"The reply is {truncate_repr(value)}, not a {self.name}. Send a JSON object."
                result.error = ReplyError(error_text)
        return result

    def _parse_bare_value(self, text: str) -> Any:
        try:
            return parse_json(text)
        except ReplyError as error:
            if type(error) is not ReplyError:
                raise
            raise ReplyError(f"No call to {self.name} came back, only {truncate_repr(text, 200)}.") from error


def _build_text_message(task: ExtractionTask) -> HumanMessage:
    """Return the turn with the task's text, after its page images."""
    if not task.page_images:
        return HumanMessage(task.text)
    blocks: list[str | dict[str, Any]] = []
    for _, _, file, page_number in task.page_images:
        image = render_page_image(file.data, file.name, page_number)
        blocks.append(
            {"type": "image", "base64": base64.b64encode(image).decode(), "mime_type": "image/jpeg"}
        )
    # Anthropic refuses a blank text block, and Bedrock a turn without one.
    blocks.append({"type": "text", "text": task.text if task.text.strip() else texts.NO_PAGE_TEXT})
    return HumanMessage(blocks)


class _SchemaFunction(Function):
    def __init__(self, name: str, schema: Schema, parameters: Node, relaxed_parameters: Node) -> None:
        super().__init__(name, schema)
        self._parameters, self._relaxed_parameters = parameters, relaxed_parameters

    @cached_property
    def definition(self) -> dict[str, Any]:
        description = self.schema.description or texts.DEFAULT_SCHEMA_DESCRIPTION
        return {"name": self.name, "description": description, "parameters": self._parameters}

    @property
    def repair_parameters(self) -> Node:
        return self._relaxed_parameters


def extraction_prompt(instructions: str | None = None) -> ChatPromptTemplate:
    """Return a template with the system message, a placeholder for `examples`, and the user's `text`."""
    # A message and not a template, so that braces in the instructions are not read as variables.
    system_message = SystemMessage(texts.format_extraction_task(instructions))
    return ChatPromptTemplate(
        [system_message, MessagesPlaceholder("examples", optional=True), ("human", "{text}")]
    )


def examples_to_messages(
    examples: Iterable[Any], *, schema: Any = None, closing_reply: str | None = None
) -> list[BaseMessage]:
    """Return Human, AI tool call and Tool messages for each `(text, output)` pair.

    Args:
        examples: The pairs. An output with no records is a negative example.
        schema: Needed where the outputs are dicts or lists.
        closing_reply: An assistant turn after each triple, for providers that demand one.
    """
    raw_examples = list_examples(examples)
    if not raw_examples:
        return []
    if schema is None:
        _, output = unpack_example(raw_examples[0], "Example 1")
        if not isinstance(output, BaseModel) and not is_dataclass(output):
            raise SchemaError(
                f"Example 1's output, {truncate_repr(output)}, is not a model or dataclass. Pass schema=."
            )
        schema = type(output)
    schema = as_schema(schema)
    [name] = to_tool_names([schema.name])
    messages: list[BaseMessage] = []
    for index, example in enumerate(ExamplePool(raw_examples, schema, FieldIndex(schema)).examples):
        call_id = make_call_id(index, example.text)
        messages.append(HumanMessage(example.text))
        messages += build_tool_turns(name, example.value, call_id, texts.EXAMPLE_ACKNOWLEDGEMENT)
        if closing_reply:
            messages.append(AIMessage(closing_reply))
    return messages


def _allow_fragments(node: Node, *, in_list: bool = False) -> Node:
    """Return a copy of a schema whose records require only a union's tag, since a chunk may cut them."""
    relaxed_node = map_children(
        node, lambda child, path: _allow_fragments(child, in_list=in_list or path[0] in ("items", "$defs"))
    )
    if in_list and "required" in node and "properties" in node:
        fields = {key: field for key, field in node["properties"].items() if isinstance(field, dict)}
        relaxed_node["required"] = [key for key in node["required"] if "const" in fields.get(key, {})]
    return relaxed_node


def _describe_quotes(node: Node) -> Node:
    """Return a copy of a schema in which each `Verbatim` field's description asks for a quote."""

    def describe_child(child: Node, path: Path) -> Node:
        is_variant_of_quote = path[0] == "anyOf" and node.get(VERBATIM)
        return child if is_variant_of_quote else _describe_quotes(child)

    result = map_children(node, describe_child)
    if result.get(VERBATIM) and "items" not in result:
        result["description"] = f"{result.get('description', '')} (exact quote)".lstrip()
    return result
