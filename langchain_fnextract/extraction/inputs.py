"""The input types that an extractor accepts."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from langchain_core.documents import Document as LangChainDocument
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema, model_validator

from ..documents import Document, read_document
from ..documents.loader_pages import join_loader_pages
from ..documents.page_images import adjust_for_vision
from ..errors import DocumentError, truncate_repr
from ..prompts.texts import format_extraction_task

RawInput = (
    str
    | os.PathLike[str]
    | LangChainDocument
    | Document
    | Mapping[str, Any]
    | BaseModel
    | Sequence[Any]
    | Iterator[LangChainDocument]
)

_MAX_SMALL_INPUT_CHARACTERS = 20_000
_MAX_PATH_LENGTH = 1000
_MEDIA_BLOCK_TYPES = ("image", "audio", "video", "file", "text-plain")


class ExtractionInput(BaseModel):
    """The input as it is served. It has no way to name a file."""

    model_config = ConfigDict(extra="forbid")

    text: str = Field(description="The text to extract from.")
    # LangServe's playground can't show an anyOf with null.
    examples: Annotated[list[Any] | None, WithJsonSchema({"type": ["array", "null"]})] = Field(
        default=None, description="[text, output] pairs, or ready messages."
    )

    @model_validator(mode="before")
    @classmethod
    def _wrap_bare_text(cls, value: Any) -> Any:
        return {"text": value} if isinstance(value, str) else value


@dataclass(frozen=True)
class LoadedInput:
    document: Document
    name: str | None = None
    examples: Any = None
    instructions: str = ""
    """The system messages of a prompt."""
    history: tuple[BaseMessage, ...] = ()
    """The turns of a prompt, without the one that is the text."""
    vision: bool = False
    """Whether the page images go to the model."""

    def with_vision(self) -> "LoadedInput":
        if self.vision:
            return self
        return replace(self, document=adjust_for_vision(self.document), vision=True)

    @property
    def is_large(self) -> bool:
        """Whether processing it may take more than a few milliseconds. Examples are checked on each use."""
        return len(self.document.text) > _MAX_SMALL_INPUT_CHARACTERS or bool(self.examples) or self.vision


def load_input(source: RawInput) -> LoadedInput:
    """Return the document, name and examples of `source`. A `str` is always text, never a path or URL."""
    if isinstance(source, str):
        _warn_if_path(source)
        return LoadedInput(Document(source))
    if isinstance(source, BaseMessage):
        return LoadedInput(Document(_get_message_text(source)))
    if isinstance(source, PromptValue):
        return _load_prompt(source.to_messages())
    if isinstance(source, Document):
        return LoadedInput(source)
    if isinstance(source, os.PathLike):
        return LoadedInput(read_document(Path(source)), os.fspath(source))
    if _is_loader_page(source):
        return _load_pages([source])
    if isinstance(source, ExtractionInput | Mapping):
        return _load_mapping(dict(source))
    if isinstance(source, list | tuple | Iterator):
        return _load_list(list(source))
    raise DocumentError(
        f"input has an unsupported type, got {truncate_repr(source)}. "
        "Pass a str, a Path, a Document, a loader's load(), a message, a prompt or {'text': ...}."
    )


def _is_loader_page(item: Any) -> bool:
    """Return whether `item` is a LangChain `Document`, or the JSON that one is sent as over HTTP."""
    return isinstance(item, LangChainDocument) or (isinstance(item, Mapping) and "page_content" in item)


def _load_list(items: list[Any]) -> LoadedInput:
    """Return a list of a loader's pages, or of a prompt's messages, as one input."""
    if all(map(_is_loader_page, items)):
        return _load_pages(items)
    if not any(isinstance(item, str) for item in items):  # LangChain would take each for a message
        with suppress(ValueError, TypeError, KeyError, NotImplementedError):
            items = list(convert_to_messages(items))
    if all(isinstance(item, BaseMessage) for item in items):
        return _load_prompt(items)
    raise DocumentError(
        f"A list is one input, and must hold only Documents or only messages, got {truncate_repr(items)}. "
        "For several inputs, use batch()."
    )


def _load_pages(items: list[Any]) -> LoadedInput:
    try:
        pages = [LangChainDocument(**item) if isinstance(item, Mapping) else item for item in items]
    except ValidationError as error:
        issue = error.errors()[0]
        value_text = truncate_repr(issue["input"])
        raise DocumentError(f"A Document's {issue['loc'][0]} is {value_text}: {issue['msg']}.") from error
    document = join_loader_pages(pages)
    name = ", ".join(dict.fromkeys(source for _, source in document.sources if source))
    return LoadedInput(document, name or (pages[0].id if len(pages) == 1 else None))


def _warn_if_path(text: str) -> None:
    # Path.is_file raises for a name that is too long.
    if len(text) <= _MAX_PATH_LENGTH and "\n" not in text and os.path.isfile(text):  # noqa: PTH113
        message = (
            f"{text!r} names a file, but a str is the text itself. To read the file, pass Path({text!r})."
        )
        warnings.warn(message, stacklevel=3)


def _get_message_text(message: BaseMessage) -> str:
    for block in message.content_blocks:
        if block["type"] in _MEDIA_BLOCK_TYPES:
            raise DocumentError(
                f"The message has a block of type {block['type']!r}, which is not read. Pass a Path."
            )
    return str(message.text)


def _load_prompt(messages: list[BaseMessage]) -> LoadedInput:
    """Return the last human message as the text, with the other messages to send before it."""
    human_indexes = [index for index, message in enumerate(messages) if isinstance(message, HumanMessage)]
    if not human_indexes:
        raise DocumentError("The prompt has no human message. Put the text to extract from in one.")
    others = list(messages)
    text = _get_message_text(others.pop(human_indexes[-1]))
    # An extractor already sends the task that `extraction_prompt()` starts with.
    system_texts = [
        str(message.text).removeprefix(format_extraction_task(None)).strip()
        for message in others
        if isinstance(message, SystemMessage)
    ]
    history = tuple(message for message in others if not isinstance(message, SystemMessage))
    return LoadedInput(Document(text), instructions="\n\n".join(filter(None, system_texts)), history=history)


def _load_mapping(source: Mapping[str, Any]) -> LoadedInput:
    for key in source:
        if key not in ("text", "examples"):
            raise DocumentError(f"The input has the unknown key {key!r}. Use only 'text' and 'examples'.")
    if not isinstance(text := source.get("text"), str):
        raise DocumentError(f"The input's 'text' must be a string, got {truncate_repr(text)}.")
    return LoadedInput(Document(text), examples=source.get("examples"))
