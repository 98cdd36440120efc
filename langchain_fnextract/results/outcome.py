"""A `Caller` run's result: its calls with their Python results, and its answer or question."""

import copy
from typing import Annotated, Any, Literal, Self

from langchain_core.messages import BaseMessage, convert_to_messages, convert_to_openai_messages
from pydantic import BaseModel, ConfigDict, Field, field_serializer, field_validator
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema

from ..models.usage import Usage
from .json_values import to_json_value

VARIABLES_KEY = "plan_variables"
"""The key, in a message of results, of the plan variables that have JSON values."""

Status = Literal["proposed", "pending", "running", "done", "failed", "invalid", "refused", "skipped"]
Messages = Annotated[list[BaseMessage], WithJsonSchema({"type": "array", "items": {"type": "object"}})]


class Call(BaseModel):
    """One call. `error` says why there is no result; `exception` is what was raised, if anything."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    id: str = ""
    name: str
    args: dict[str, Any] = Field(default_factory=dict)
    status: Status = "proposed"
    result: Any = None
    error: str | None = None
    exception: SkipJsonSchema[BaseException | None] = Field(default=None, exclude=True, repr=False)

    # Always JSON, because LangServe's serialiser fails on decimals and arbitrary objects.
    @field_serializer("args")
    def _serialize_args(self, args: dict[str, Any]) -> dict[str, Any]:
        return {key: to_json_value(value) for key, value in args.items()}

    @field_serializer("result")
    def _serialize_result(self, result: Any) -> Any:
        return to_json_value(result)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """Share `exception`, since many can't be copied. `astream_log` copies each output."""
        return self.model_copy(update=copy.deepcopy({"args": self.args, "result": self.result}, memo))


class Outcome(BaseModel):
    """`calls` are in the order that they began. Append the user's next message to `messages` to continue."""

    answer: str | None = None
    question: str | None = None
    structured_response: Any = None
    """With `response_format`, the validated answer."""
    calls: list[Call] = Field(default_factory=list)
    pending_calls: list[Call] = Field(default_factory=list, repr=False)
    """Those of `calls` that wait for a decision, which `Caller.resume` takes."""
    messages: Messages = Field(default_factory=list, repr=False)
    usage: Usage = Usage()
    state: Any = Field(default=None, repr=False)
    """The opaque value that `Caller.resume` continues from, or None if the run has finished."""

    @field_serializer("structured_response")
    def _serialize_response(self, response: Any) -> Any:
        return to_json_value(response)

    @field_serializer("state")
    def _serialize_state(self, state: Any) -> Any:
        return state.to_json() if hasattr(state, "to_json") else state

    @field_validator("messages", mode="before")
    @classmethod
    def _parse_messages(cls, messages: Any) -> list[BaseMessage]:
        return convert_to_messages(messages)

    @field_serializer("messages")
    def _serialize_messages(self, messages: list[BaseMessage]) -> list[dict[str, Any]]:
        items = []
        for message in messages:
            items += convert_to_openai_messages([message])
            if VARIABLES_KEY in message.additional_kwargs:
                items[-1][VARIABLES_KEY] = message.additional_kwargs[VARIABLES_KEY]
        return items

    def to_json(self) -> dict[str, Any]:
        """Return the outcome as JSON values. Messages take OpenAI's form, which `Caller` accepts back."""
        return self.model_dump(mode="json")
