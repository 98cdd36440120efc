"""Each provider's wire format, as its loopback server speaks it: what it rejects, and how it answers."""

import json
import re
from dataclasses import dataclass, field
from itertools import pairwise

API_KEY = "loopback-key"
_MODELS_WITHOUT_FORCED_CALLS = ("claude-opus-5-5", "claude-unreleased")


@dataclass
class Reply:
    """A scripted reply. `finish_reason` is "complete", "truncated", "refused" or a raw value."""

    text: str = ""
    calls: list = field(default_factory=list)
    finish_reason: str = "complete"
    input_tokens: int = 1000
    output_tokens: int = 100
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    delay: float = 0.0


@dataclass
class HttpError(Exception):
    status: int
    message: str = "It went wrong."
    details: dict = field(default_factory=dict)


def require(condition, message):
    if not condition:
        raise HttpError(400, message)


def iter_objects(value):
    """Yield every dict in a JSON value."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from iter_objects(child)


def require_closed_objects(schema):
    for node in iter_objects(schema):
        require(node.get("type") != "object" or node.get("additionalProperties") is False, "Open object.")


def get_text(content):
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


class OpenAI:
    model_class = "langchain_openai.ChatOpenAI"
    model = "gpt-4o"
    key_header = "Authorization"
    bad_key_error = HttpError(401, f"Incorrect API key provided: wrong-{API_KEY}.")
    overflow_error = HttpError(400, "Too long.", {"code": "context_length_exceeded"})
    finish_reasons = (("complete", "stop"), ("truncated", "length"), ("refused", "content_filter"))
    call_reason = "tool_calls"

    def get_connection_options(self, url, api_key):
        return {"base_url": f"{url}/v1", "api_key": api_key}

    def get_tools(self, body):
        """Return each tool's schema by its name."""
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools") or ()}

    def get_response_schema(self, body):
        return body.get("response_format", {}).get("json_schema", {}).get("schema")

    def get_user_text(self, body):
        texts = [get_text(turn["content"]) for turn in body["messages"] if turn["role"] == "user"]
        return next(filter(None, reversed(texts)))  # a turn of tool results has no text

    def validate_request(self, body, path):
        call_ids = set()
        for turn in body["messages"]:
            if turn["role"] == "tool":
                require(turn["tool_call_id"] in call_ids, "A tool message must answer a call.")
                call_ids.remove(turn["tool_call_id"])
            else:
                require(not call_ids, "Each call needs a tool message.")
                call_ids = {call["id"] for call in turn.get("tool_calls") or ()}
        require(
            all(re.fullmatch(r"[\w-]{1,64}", name) for name in self.get_tools(body)), "Invalid tool name."
        )
        require(not any("cache_control" in node for node in iter_objects(body)), "Unknown cache_control.")
        if body.get("response_format", {}).get("json_schema", {}).get("strict"):
            require_closed_objects(self.get_response_schema(body))

    def get_finish_reason(self, reply):
        if reply.calls and reply.finish_reason == "complete":
            return self.call_reason
        return dict(self.finish_reasons).get(reply.finish_reason, reply.finish_reason)

    def format_reply(self, reply, body):
        message = {"role": "assistant", "content": reply.text}
        for index, (name, arguments) in enumerate(reply.calls):
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"id": f"call{index:05}", "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        usage = {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cache_read_tokens},
        }
        choice = {"index": 0, "message": message, "finish_reason": self.get_finish_reason(reply)}
        fields = {"id": "1", "object": "chat.completion", "created": 0, "model": body["model"]}
        return {**fields, "choices": [choice], "usage": usage}

    def format_error(self, error):
        return {"error": {"message": error.message, "type": "invalid_request_error", **error.details}}


class Groq(OpenAI):
    model_class = "langchain_groq.ChatGroq"
    model = "llama-3.3-70b-versatile"

    def get_connection_options(self, url, api_key):
        return {"base_url": url, "api_key": api_key}


class Mistral(OpenAI):
    model_class = "langchain_mistralai.ChatMistralAI"
    model = "mistral-large-latest"
    overflow_error = HttpError(400, "Prompt is too large for model with 131072 maximum context length")

    def validate_request(self, body, path):
        super().validate_request(body, path)
        for previous, turn in pairwise(body["messages"]):
            require(
                (previous["role"], turn["role"]) != ("tool", "user"), "Unexpected role 'user' after 'tool'"
            )
            require(re.fullmatch("[a-zA-Z0-9]{9}", turn.get("tool_call_id", "a" * 9)), "Invalid call id.")

    def format_error(self, error):
        return {"object": "error", "message": error.message}


class Anthropic(OpenAI):
    model_class = "langchain_anthropic.ChatAnthropic"
    model = "claude-sonnet-4-6"
    overflow_error = HttpError(400, "prompt is too long: 1000001 tokens > 1000000 maximum")
    finish_reasons = (("complete", "end_turn"), ("truncated", "max_tokens"), ("refused", "refusal"))
    call_reason = "tool_use"

    def get_connection_options(self, url, api_key):
        return {"base_url": url, "api_key": api_key}

    def get_tools(self, body):
        return {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}

    def get_response_schema(self, body):
        return body.get("output_config", {}).get("format", {}).get("schema")

    def validate_request(self, body, path):
        is_forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
        rejects_forcing = body["model"] in _MODELS_WITHOUT_FORCED_CALLS or "thinking" in body
        require(
            not (is_forced and rejects_forcing), 'tool_choice: type "any" is not supported for this model.'
        )
        for schema in self.get_tools(body).values():
            require(not schema.keys() & {"anyOf", "oneOf", "allOf"}, "No combinators at the top level.")
        require_closed_objects(self.get_response_schema(body))
        require(sum("cache_control" in node for node in iter_objects(body)) <= 4, "Too many cache marks.")
        for node in iter_objects(body["messages"]):
            require(node.get("text") != "", "Text content blocks must be non-empty.")
            if node.get("type") == "tool_result":
                require("cache_control" not in json.dumps(node["content"]), "cache_control in tool_result.")

    def format_reply(self, reply, body):
        content = [{"type": "text", "text": reply.text}] if reply.text else []
        for index, (name, arguments) in enumerate(reply.calls):
            content.append({"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": arguments})
        usage = {
            "input_tokens": reply.input_tokens - reply.cache_read_tokens - reply.cache_write_tokens,
            "output_tokens": reply.output_tokens,
            "cache_read_input_tokens": reply.cache_read_tokens,
            "cache_creation_input_tokens": reply.cache_write_tokens,
        }
        fields = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
        return {**fields, "content": content, "stop_reason": self.get_finish_reason(reply), "usage": usage}

    def format_error(self, error):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": error.message}}


class Bedrock(Anthropic):
    model_class = "langchain_aws.ChatBedrockConverse"
    model = "us.anthropic.claude-sonnet-4-6"
    bad_key_error = HttpError(403, "The security token included in the request is invalid.")
    overflow_error = HttpError(400, "Input is too long for requested model.")
    finish_reasons = (("complete", "end_turn"), ("truncated", "max_tokens"), ("refused", "content_filtered"))

    def get_connection_options(self, url, api_key):
        return {
            "endpoint_url": url,
            "region_name": "us-east-1",
            "aws_access_key_id": api_key,
            "aws_secret_access_key": "loopback-secret",
        }

    def get_tools(self, body):
        specs = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", ())]
        return {spec["name"]: spec["inputSchema"]["json"] for spec in specs}

    def get_response_schema(self, body):
        structure = body.get("outputConfig", {}).get("textFormat", {}).get("structure")
        return structure and json.loads(structure["jsonSchema"]["schema"])

    def validate_request(self, body, path):
        is_forced = body.get("toolConfig", {}).get("toolChoice", {}).keys() & {"any", "tool"}
        rejects_forcing = any(name in path for name in (*_MODELS_WITHOUT_FORCED_CALLS, "llama"))
        require(
            not (is_forced and rejects_forcing), "This model doesn't support the toolConfig.toolChoice field."
        )
        for schema in self.get_tools(body).values():
            require(not schema.keys() & {"anyOf", "oneOf", "allOf"}, "No combinators at the top level.")
        require_closed_objects(self.get_response_schema(body))
        require("llama" not in path or "cachePoint" not in json.dumps(body), "Caching is not supported.")
        for previous, turn in pairwise(body["messages"]):
            require(previous["role"] != turn["role"], "A conversation must alternate between roles.")
            block_types = {key for block in turn["content"] for key in block}
            require(not block_types >= {"toolResult", "text"}, "Tool results can't share a turn with text.")

    def format_reply(self, reply, body):
        content = [{"text": reply.text}] if reply.text else []
        for index, (name, arguments) in enumerate(reply.calls):
            content.append({"toolUse": {"toolUseId": f"tooluse_{index}", "name": name, "input": arguments}})
        usage = {
            "inputTokens": reply.input_tokens - reply.cache_read_tokens - reply.cache_write_tokens,
            "outputTokens": reply.output_tokens,
            "totalTokens": reply.input_tokens + reply.output_tokens,
            "cacheReadInputTokens": reply.cache_read_tokens,
            "cacheWriteInputTokens": reply.cache_write_tokens,
        }
        output = {"message": {"role": "assistant", "content": content}}
        return {"output": output, "stopReason": self.get_finish_reason(reply), "usage": usage}

    def format_error(self, error):
        error_types = {400: "ValidationException", 403: "AccessDeniedException", 429: "ThrottlingException"}
        return {"__type": error_types.get(error.status, "ServiceException"), "message": error.message}


class Gemini(OpenAI):
    model_class = "langchain_google_genai.ChatGoogleGenerativeAI"
    model = "gemini-2.5-flash"
    key_header = "X-Goog-Api-Key"
    bad_key_error = HttpError(400, "API key not valid.", {"details": [{"reason": "API_KEY_INVALID"}]})
    overflow_error = HttpError(400, "The input token count exceeds the maximum number of tokens allowed.")
    finish_reasons = (("complete", "STOP"), ("truncated", "MAX_TOKENS"), ("refused", "SAFETY"))
    call_reason = "STOP"

    def get_connection_options(self, url, api_key):
        return {"base_url": url, "api_key": api_key, "vertexai": False}

    def get_tools(self, body):
        functions = [function for tool in body.get("tools", ()) for function in tool["functionDeclarations"]]
        schema_keys = ("parameters", "parametersJsonSchema", "parameters_json_schema")
        return {
            function["name"]: next(function[key] for key in schema_keys if key in function)
            for function in functions
        }

    def get_response_schema(self, body):
        return body.get("generationConfig", {}).get("responseJsonSchema")

    def get_user_text(self, body):
        return get_text([turn for turn in body["contents"] if turn["role"] == "user"][-1]["parts"])

    def validate_request(self, body, path):
        require(
            not (self.get_tools(body) and self.get_response_schema(body)), "Tools with a response schema."
        )
        for previous, turn in pairwise(body["contents"]):
            call_count = sum("functionCall" in part for part in previous["parts"])
            require(
                call_count == sum("functionResponse" in part for part in turn["parts"]), "Unanswered call."
            )

    def format_reply(self, reply, body):
        parts = [{"text": reply.text}] if reply.text else []
        parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply.calls]
        usage = {
            "promptTokenCount": reply.input_tokens,
            "candidatesTokenCount": reply.output_tokens,
            "totalTokenCount": reply.input_tokens + reply.output_tokens,
            "cachedContentTokenCount": reply.cache_read_tokens,
        }
        candidate = {
            "content": {"role": "model", "parts": parts},
            "finishReason": self.get_finish_reason(reply),
        }
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": self.model}

    def format_error(self, error):
        return {"error": {"code": error.status, "message": error.message, "status": "ERROR", **error.details}}


class Ollama(OpenAI):
    model_class = "langchain_ollama.ChatOllama"
    model = "qwen3"
    overflow_error = HttpError(413, "Request too large.")
    call_reason = "stop"

    def get_connection_options(self, url, api_key):
        return {"base_url": url, "client_kwargs": {"headers": {"Authorization": f"Bearer {api_key}"}}}

    def get_response_schema(self, body):
        return body.get("format")

    def validate_request(self, body, path):
        # The real server truncates silently. An error makes the test fail instead.
        turns = [{**turn, "images": None} for turn in body["messages"]]
        require(len(json.dumps(turns)) / 4 < body["options"].get("num_ctx", 4096), "Truncated.")

    def format_reply(self, reply, body):
        calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in reply.calls]
        return {
            "model": body["model"],
            "message": {"role": "assistant", "content": reply.text, "tool_calls": calls},
            "done": reply.finish_reason is not None,
            "done_reason": self.get_finish_reason(reply),
            "prompt_eval_count": reply.input_tokens,
            "eval_count": reply.output_tokens,
        }

    def format_error(self, error):
        return {"error": error.message}


WIRE_FORMATS = {
    wire_format.__name__.lower(): wire_format()
    for wire_format in (OpenAI, Anthropic, Bedrock, Gemini, Ollama, Mistral, Groq)
}
