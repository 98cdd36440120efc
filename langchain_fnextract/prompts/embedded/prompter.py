"""The extraction requests for the embedded model."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from ...models import Request, Steps
from ...records.citations import add_quote_properties
from ...records.fields import FieldIndex
from ...replies import parse_json
from ...replies.messages import split_reply
from ...schema import Schema
from ..examples import Example, ExamplePool, ExampleSelection
from ..extraction import ExtractionPrompter, ExtractionReply, ExtractionTask
from ..strategy import PromptStrategy, RepairFeedback
from .demonstrations import DEMONSTRATIONS, build_turns, format_extraction
from .example_selection import abridge_text, find_quoted_paths, select_fixed_examples
from .field_specs import FieldSpec
from .json_format import JsonFormat
from .reply_review import ReplyReviewer

_INSTRUCTIONS = (
    "Extract data from the user's text as JSON. Copy values as written, in the text's language. "
    "Use null for anything that the text does not state."
)
_MIN_EXAMPLES_FOR_STATISTICS = 4
_TOP_LOGPROB_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class _FixedExamples(ExampleSelection):
    """The examples, with the reply format and the constant prefix that are built from them."""

    reply_format: JsonFormat
    prefix: tuple[BaseMessage, ...]
    format_text: str | None
    """The reply's format, which precedes each text unless the user's examples show it."""


class EmbeddedPrompter(ExtractionPrompter):
    max_repairs = 1  # the model is deterministic, and seldom follows feedback
    max_context_length = 300  # the engine reads about 20 tokens a second on two cores
    supports_follow_up = False

    def __init__(
        self, strategy: PromptStrategy, schema: Schema, fields: FieldIndex, instructions: str | None
    ) -> None:
        super().__init__(strategy, schema, fields, instructions)
        has_record_list = any(
            field.value_type == "array" and field.item_spec.value_type == "object"
            for field in FieldSpec(fields.root, fields.root).fields.values()
        )
        # A list's reply must fit max_tokens, while a single record is best read with the complete text.
        self.chunk_size = 1200 if has_record_list else 4000
        self._cache: WeakKeyDictionary[ExamplePool, dict[bool, _FixedExamples]] = WeakKeyDictionary()

    def create_task(self, text: str, pool: ExamplePool, *, is_partial: bool) -> ExtractionTask:
        if pool.selector:
            examples = list(pool.select_examples(text).examples)
            return ExtractionTask(text, self._build_fixed_examples(examples, is_partial), is_partial)
        pool_cache = self._cache.setdefault(pool, {})
        if is_partial not in pool_cache:
            pool_cache[is_partial] = self._build_fixed_examples(pool.examples, is_partial)
        return ExtractionTask(text, pool_cache[is_partial], is_partial)

    def build_request(self, task: ExtractionTask, feedback: RepairFeedback | None = None) -> Request:
        fixed_examples = _get_fixed_examples(task)
        user_text = format_extraction(task.text, fixed_examples.format_text)
        if feedback and feedback.value is not None:
            user_text += f"\n\nYour last answer was invalid. {feedback.issues_text}."
        options = {
            "grammar": fixed_examples.reply_format.build_grammar(f"{task.context}\n{task.text}"),
            "top_logprobs": _TOP_LOGPROB_COUNT,
            "stream": False,  # a streamed reply that violates its grammar can't be generated again
        }
        messages = [*fixed_examples.prefix, *task.history, *_format_context(task), HumanMessage(user_text)]
        return Request(messages, options=options)

    def read_reply(
        self, message: AIMessage, task: ExtractionTask, *, is_repair: bool
    ) -> Steps[ExtractionReply]:
        """Parse `message` into a value with warnings, which is empty if `task.text` is found irrelevant."""
        fixed_examples = _get_fixed_examples(task)
        raw_value = fixed_examples.reply_format.expand_rows(parse_json(split_reply(message)[0]))
        value = self.schema.mend(fixed_examples.reply_format.remove_placeholders(raw_value), task.conventions)
        reviewer = ReplyReviewer(message, raw_value, value, fixed_examples.reply_format)
        if is_repair:
            return reviewer.flag_low_confidence()
        prefix = [*fixed_examples.prefix, *_format_context(task)]
        return (yield from reviewer.check_relevance(task.text, prefix, fixed_examples.format_text))

    def _build_fixed_examples(self, pool: list[Example], is_partial: bool) -> _FixedExamples:
        root = add_quote_properties(self.fields.relaxed_schema if is_partial else self.fields.root)
        has_statistics = len(pool) >= _MIN_EXAMPLES_FOR_STATISTICS
        reply_format = _infer_format(root, pool) if has_statistics else JsonFormat(root)
        examples = select_fixed_examples(
            pool, lambda example: reply_format.format_value(example.value, example.tree)
        )

        format_text = None if has_statistics else reply_format.describe_format()
        system_lines = [_INSTRUCTIONS, self.schema.description]
        if has_statistics:
            system_lines.append(f"Format: {reply_format.describe_format()}")
        system_lines += [reply_format.describe_fields(), self.instructions or ""]
        prefix: list[BaseMessage] = [SystemMessage("\n".join(filter(None, system_lines)))]
        if not has_statistics:
            prefix += DEMONSTRATIONS
        for example in examples:
            prefix.append(HumanMessage(format_extraction(abridge_text(example), format_text)))
            prefix.append(AIMessage(reply_format.format_value(example.value, example.tree)))
        return _FixedExamples(
            examples, reply_format=reply_format, prefix=tuple(prefix), format_text=format_text
        )


def _infer_format(root: dict[str, object], pool: list[Example]) -> JsonFormat:
    """Return the densest format that the examples allow."""
    filled_count = sum(item != [] for example in pool for item in example.value.values())
    is_sparse = 2 * filled_count < len(pool) * len(FieldSpec(root, root).fields)
    return JsonFormat(root, find_quoted_paths(pool), is_sparse=is_sparse, has_rows=True)


def _format_context(task: ExtractionTask) -> list[BaseMessage]:
    return build_turns([(f"Context for the next text:\n{task.context}", "OK")] if task.context else [])


def _get_fixed_examples(task: ExtractionTask) -> _FixedExamples:
    assert isinstance(task.examples, _FixedExamples)
    return task.examples
