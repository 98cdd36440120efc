"""BFCL and NESTFUL: their tool definitions as JSON Schema, and their rules for a correct answer."""

import json
import math
import re
import zlib
from typing import Any

Call = tuple[str, dict[str, Any]]

_TYPE_ALIASES = {"dict": "object", "float": "number", "tuple": "array"}
_JSON_TYPES = {"object", "array", "string", "number", "integer", "boolean"}
_PARAMETER_KEYS = ("parameters", "query_parameters", "path_parameters", "arguments")
_REFERENCE = re.compile(r"\$(var\d+)(?:\.([^$]+))?\$")


def format_wilson_interval(correct_count: int, total: int) -> str:
    """Return a proportion with its 95% Wilson interval."""
    z, proportion = 1.96, correct_count / total
    center = (proportion + z**2 / (2 * total)) / (1 + z**2 / total)
    margin = z * math.sqrt(proportion * (1 - proportion) / total + z**2 / (4 * total**2)) / (1 + z**2 / total)
    low, high = max(0.0, center - margin), center + margin
    return f"{proportion:.0%} ({correct_count}/{total}; {low:.0%} to {high:.0%})"


def _to_json_schema(node: dict[str, Any]) -> dict[str, Any]:
    schema = {key: node[key] for key in ("description", "enum", "default") if key in node}
    declared_type = str(node.get("type", "")).lower()
    json_type = _TYPE_ALIASES.get(declared_type, declared_type)
    if json_type in _JSON_TYPES:
        schema = {"type": json_type, **schema}
    if isinstance(node.get("items"), dict):
        schema["items"] = _to_json_schema(node["items"])
    if "properties" in node:
        schema["properties"] = {key: _to_json_schema(item) for key, item in node["properties"].items()}
        schema["required"] = node["required"] if isinstance(node.get("required"), list) else []
    return schema


def convert_bfcl_function(spec: dict[str, Any]) -> dict[str, Any]:
    """Return a BFCL function definition with its parameters as JSON Schema."""
    return {**spec, "parameters": _to_json_schema(spec["parameters"])}


def is_bfcl_correct(calls: list[Call], row: dict[str, Any]) -> bool:
    """Apply BFCL's AST check: `calls` and the expected calls match one to one, in any order."""
    specs = {spec["name"]: spec["parameters"] for spec in row["functions"]}
    unmatched_calls = list(calls)
    for answer in row["answers"]:
        [(name, accepted)] = answer.items()
        for call_name, args in unmatched_calls:
            if call_name == name and _match_arguments(args, accepted, specs[name]):
                unmatched_calls.remove((call_name, args))
                break
        else:
            return False
    return not unmatched_calls


def _match_arguments(args: Any, accepted: dict[str, list[Any]], spec: dict[str, Any]) -> bool:
    declared = spec["properties"]
    if not isinstance(args, dict) or not set(spec.get("required", ())) <= args.keys() <= declared.keys():
        return False
    if any(declared[key]["type"] == "integer" and isinstance(value, float) for key, value in args.items()):
        return False
    return _match_fields(args, accepted)


def _match_fields(actual: dict[str, Any], accepted: dict[str, Any]) -> bool:
    """Return whether each field has an accepted value. A field may be omitted if "" is among its values."""
    if not actual.keys() <= accepted.keys():
        return False
    for key, values in accepted.items():
        candidates = values if isinstance(values, list) else [values]
        if key not in actual and "" not in candidates:
            return False
        if key in actual and not any(_match_value(actual[key], candidate) for candidate in candidates):
            return False
    return True


def _match_value(actual: Any, accepted: Any) -> bool:
    if isinstance(accepted, dict):
        return isinstance(actual, dict) and _match_fields(actual, accepted)
    if isinstance(accepted, list):
        return (
            isinstance(actual, list)
            and len(actual) == len(accepted)
            and all(map(_match_value, actual, accepted))
        )
    if isinstance(accepted, str):
        return isinstance(actual, str) and _normalize_text(actual) == _normalize_text(accepted)
    return bool(actual == accepted) and isinstance(actual, bool) == isinstance(accepted, bool)


def _normalize_text(text: str) -> str:
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')


def convert_nestful_function(spec: dict[str, Any]) -> dict[str, Any]:
    """Return a NESTFUL API specification as a function definition with JSON Schema parameters."""
    declared = {key: node for section in _PARAMETER_KEYS for key, node in spec.get(section, {}).items()}
    properties = {key: _to_json_schema(node) for key, node in declared.items()}
    for key, node in declared.items():
        if node.get("allowed_values"):
            properties[key]["enum"] = node["allowed_values"]
    required = [key for key, node in declared.items() if node.get("required") is True]
    return {
        "name": spec["name"],
        "description": f"{spec['description'].rstrip('.')}. Gives {', '.join(spec['output_parameters'])}.",
        "parameters": {"type": "object", "properties": properties, "required": required},
    }


def make_nestful_result(spec: dict[str, Any], args: dict[str, Any]) -> dict[str, Any]:
    """Return a deterministic mock result for later calls to use, since NESTFUL has no implementations."""
    result: dict[str, Any] = {}
    for key, node in spec["output_parameters"].items():
        number = 1000 + zlib.crc32(f"{_build_call_key(spec, args)}{key}".encode()) % 9000
        is_number = isinstance(node, dict) and str(node.get("type")).lower() in ("number", "integer", "float")
        result[key] = number if is_number else f"x{number}"
    return result


def is_nestful_correct(calls: list[Call], row: dict[str, Any]) -> bool:
    """Return whether `calls` equal the calls of the gold sequence, run with the same mock results."""
    specs = {spec["name"]: spec for spec in row["functions"]}
    results: dict[str, dict[str, Any]] = {}

    def resolve_reference(reference: re.Match[str]) -> Any:
        result = results.get(reference[1], {})
        return result.get(reference[2]) if reference[2] else result

    def resolve_value(value: Any) -> Any:
        if isinstance(value, list):
            return [resolve_value(item) for item in value]
        if isinstance(value, dict):
            return {key: resolve_value(item) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        if full_match := _REFERENCE.fullmatch(value):
            return resolve_reference(full_match)
        return _REFERENCE.sub(lambda match: str(resolve_reference(match)), value)

    expected = []
    for step in row["answers"]:
        if step["name"] != "var_result":
            spec, args = specs[step["name"]], resolve_value(step["arguments"])
            results[step.get("label", "")] = make_nestful_result(spec, args)
            expected.append(_build_call_key(spec, args))
    return sorted(expected) == sorted(_build_call_key(specs[name], args) for name, args in calls)


def _build_call_key(spec: dict[str, Any], args: dict[str, Any]) -> str:
    """Return a comparison key that ignores case, quotes around numbers and explicit default values."""

    def normalize_value(value: Any) -> str:
        return re.sub(r"(?<=\d)\.0\b|\"", "", json.dumps(value, sort_keys=True)).lower()

    properties = convert_nestful_function(spec)["parameters"]["properties"]
    defaults = {
        key: normalize_value(node["default"]) for key, node in properties.items() if "default" in node
    }
    arguments = sorted((key, normalize_value(value)) for key, value in args.items())
    explicit_arguments = [(key, value) for key, value in arguments if value != defaults.get(key)]
    return f"{spec['name']}{explicit_arguments}"
