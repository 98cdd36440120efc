"""The extraction strategies for a JSON reply, with or without the provider enforcing the schema."""

import json
from typing import Any

from ..models import Request, ResponseFormat
from . import texts
from .strategy import Prompt, PromptStrategy


class JsonModeStrategy(PromptStrategy):
    method = "json_mode"

    def build_request(self, prompt: Prompt) -> Request:
        [function] = prompt.functions.by_name.values()
        parameters = function.definition["parameters"]
        # The prompt has the schema too, because llama.cpp enforces one without showing it to the model.
        schema_text = json.dumps(parameters, ensure_ascii=False)
        rules = f"{function.schema.description}\n{texts.JSON_RULES} {schema_text}".lstrip()
        system_message = self.build_system_message(prompt, rules)
        messages = [system_message, *prompt.examples, *self.build_feedback_turns(prompt), *prompt.turns]
        if prompt.feedback:
            parameters = function.repair_parameters
        response_format = ResponseFormat(self.method, function.name, parameters)
        return Request(messages, response_format=response_format, example_message_count=len(prompt.examples))

    def format_call(self, name: str, arguments: dict[str, Any]) -> str:
        return json.dumps(arguments, ensure_ascii=False)


class JsonSchemaStrategy(JsonModeStrategy):
    method = "json_schema"
