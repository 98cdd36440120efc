"""The prompt strategies, which build requests and parse replies, and the reference examples."""

from .examples import ExamplePool, ExampleSource
from .extraction import (
    ExtractionPrompter,
    ExtractionReply,
    ExtractionTask,
    examples_to_messages,
    extraction_prompt,
)
from .selection import create_calling_strategy, create_prompter, get_default_style
from .strategy import ASK_USER, CallingStrategy, CallResult, Function, FunctionSet, Prompt, RepairFeedback

__all__ = [
    "ASK_USER",
    "CallResult",
    "CallingStrategy",
    "ExamplePool",
    "ExampleSource",
    "ExtractionPrompter",
    "ExtractionReply",
    "ExtractionTask",
    "Function",
    "FunctionSet",
    "Prompt",
    "RepairFeedback",
    "create_calling_strategy",
    "create_prompter",
    "examples_to_messages",
    "extraction_prompt",
    "get_default_style",
]
