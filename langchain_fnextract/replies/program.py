"""Python statements -> a graph of calls.

Only literals, tool calls, declared records, assignments, attribute access and indexing are supported.
In a plan, any other expression becomes a call named `EXPRESSION`, which `Caller` checks and evaluates.
"""

import ast
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from ..errors import InvalidArgumentsError, ReplyError, truncate_repr
from ..schema import render_python_source, to_python_names
from ..schema.malformed import build_unique_dict
from .calls import EXPRESSION, RawCall, Ref
from .json_values import mark_malformed_values, reject_malformed_values
from .names import ToolNameResolver
from .syntax import MAX_DEPTH, ParsedCode, build_depth_error

# Variables let a short text expand exponentially: a = [1, 1]; b = [a, a]; c = [b, b]; ...
_MAX_COPIED_VALUES = 100_000
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.ListComp)
# A date, phone number or code without quotes, which must not be taken for arithmetic.
_UNQUOTED_TEXT = re.compile(r"[\d +]+(?:-[\d ]+)+|[\d ]+/[\d ]+/[\d ]+|0\d+")


class PlanBuilder:
    """Collects a reply's calls. If `variables` is not None, a call may use the result of another."""

    def __init__(
        self,
        resolver: ToolNameResolver,
        variables: Mapping[str, Any] | None,
        records: Mapping[str, dict[str, Any]] | None,
    ) -> None:
        self.calls: list[RawCall] = []
        self.variables = dict(variables or {})
        self._resolver = resolver
        self._allows_references = variables is not None
        self._declared_records = records
        self._copied_count = 0

    @cached_property
    def _records(self) -> Mapping[str, dict[str, Any]]:
        if self._declared_records is None:
            return render_python_source(self._resolver.tools).records
        return self._declared_records

    def add_code(self, code: ParsedCode) -> None:
        """Add the calls and variables in `code`. An invalid statement is added as a failed call."""
        self._code = code
        for statement in code.statements:
            try:
                self._add_statement(statement)
            except ReplyError as error:
                self.calls.append(RawCall("", {}, error=error))

    def _add_statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Expr(value=ast.Subscript(value=ast.Name()) as node) if self._allows_references:
                self._add_expression(node)  # the model reads more of an earlier result
            case ast.Expr(value=node):
                for item in node.elts if isinstance(node, ast.List | ast.Tuple) else [node]:
                    self._parse_top_level(item)
            case (
                ast.Assign(targets=[target], value=node)
                | ast.AnnAssign(target=target, value=ast.expr() as node)
            ):
                self._assign_variable(target, self._parse_top_level(node))
            case _:
                raise build_unsupported_error(self._code, statement)

    def _parse_top_level(self, node: ast.expr) -> Any:
        """Parse a statement's expression, where a tool takes precedence over a record of the same name."""
        if isinstance(node, ast.Call):
            name = self._code.get_name(node.func)
            if name and (self._resolver.resolve_name(name) or name not in self._records):
                return self._add_call(name, node)
        return self._parse_expression(node)

    def _assign_variable(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for index, item in enumerate(target.elts):
                self._assign_variable(item, _get_child(value, index))
        elif isinstance(target, ast.Name) and (name := self._code.get_name(target)):
            reject_malformed_values(value)  # A variable outlives the reply.
            self.variables[name] = value
        else:
            raise build_unsupported_error(self._code, target)

    def _add_call(self, raw_name: str, node: ast.Call) -> Ref:
        name = self._resolver.resolve_name(raw_name)
        call = RawCall(name or raw_name, {})
        if name is not None:
            try:
                json_schema = self._resolver.tools[name].json_schema
                arguments = parse_arguments(self._code, name, node, json_schema, self._parse_expression)
                call.args = mark_malformed_values(arguments)
            except ReplyError as error:
                call.error = error
        elif "." in raw_name and raw_name.partition(".")[0] in self.variables:  # A method call.
            call.error = build_unsupported_error(self._code, node)
        else:
            call.error = self._resolver.build_unknown_error(raw_name)
        self.calls.append(call)
        return Ref(call)

    def _parse_expression(self, node: ast.expr) -> Any:
        return self._code.parse_literal(node, self._parse_access_chain)

    def _parse_access_chain(self, node: ast.expr) -> Any:
        """Parse a variable or call, followed by any number of attribute accesses and subscripts."""
        if self._allows_references and self._is_computed(node):
            return self._add_expression(node)
        segments: list[Any] = []
        while isinstance(node, ast.Attribute | ast.Subscript):
            if isinstance(node, ast.Attribute):
                segment = self._code.unmask_text(node.attr)
                is_allowed = not segment.startswith("_")
            else:
                segment = self._parse_expression(node.slice)
                is_allowed = type(segment) in (str, int)
            if not is_allowed:
                raise build_unsupported_error(self._code, node)
            segments.append(segment)
            node = node.value
        if len(segments) > MAX_DEPTH:
            raise build_depth_error()
        value = self._parse_variable_or_call(node)
        for segment in reversed(segments):
            value = _get_child(value, segment)
        return value

    def _is_computed(self, node: ast.expr) -> bool:
        """Return whether `node` is more than a variable or call with constant attributes and indexes."""
        while isinstance(node, ast.Attribute | ast.Subscript):
            if isinstance(node, ast.Subscript):
                index = node.slice.operand if isinstance(node.slice, ast.UnaryOp) else node.slice
                is_atom = isinstance(index, ast.Name)
                if not is_atom or self._code.get_name(index) or self._code.is_f_string(index):
                    return True
            node = node.value
        return isinstance(node, _OPERATIONS) or self._code.is_f_string(node)

    def _add_expression(self, node: ast.expr) -> Ref:
        """Add a call for `node`, with each variable that it may use."""
        try:
            source = self._code.unmask_text(ast.unparse(node))
            self._reject_unquoted_text(node)
        except RecursionError:
            raise build_depth_error() from None
        names = [name for name in dict.fromkeys(re.findall(r"[\w$]+", source)) if name in self.variables]
        variables = {name: self._copy_value(self.variables[name], 0) for name in names}
        self.calls.append(RawCall(EXPRESSION, {"source": source, "variables": variables}))
        return Ref(self.calls[-1])

    def _reject_unquoted_text(self, node: ast.AST, *, is_operand: bool = False) -> None:
        """Raise `InvalidArgumentsError` if `node` computes with a date, a phone number or a code like 007."""
        is_arithmetic = isinstance(node, ast.BinOp)
        if isinstance(node, ast.Name) if is_operand else is_arithmetic:
            source = self._code.unmask_text(ast.unparse(node))
            if _UNQUOTED_TEXT.fullmatch(source):
                raise InvalidArgumentsError(
                    f"{truncate_repr(source)} is ambiguous. Quote it, or give the number."
                )
        for child in ast.iter_child_nodes(node):
            self._reject_unquoted_text(child, is_operand=is_arithmetic)

    def _parse_variable_or_call(self, node: ast.expr) -> Any:
        name = self._code.get_name(node.func if isinstance(node, ast.Call) else node)
        if name is None:
            raise build_unsupported_error(self._code, node)
        if not isinstance(node, ast.Call):
            if name not in self.variables:
                raise InvalidArgumentsError(
                    f"The name {truncate_repr(name)} is not defined. Put text in quotes."
                )
            return self._copy_value(self.variables[name], 0)
        if name in self._records:
            return parse_arguments(self._code, name, node, self._records[name], self._parse_expression)
        if self._resolver.resolve_name(name) is None and not self._allows_references:
            raise build_unsupported_error(self._code, node)
        return self._copy_value(self._add_call(name, node), 0)

    def _copy_value(self, value: Any, depth: int) -> Any:
        """Return a deep copy for use as an argument, within the limits on size and references."""
        self._copied_count += 1
        if depth > MAX_DEPTH or self._copied_count > _MAX_COPIED_VALUES:
            raise InvalidArgumentsError(
                "The names in the plan stand for too large a value. Write a smaller plan."
            )
        if isinstance(value, Ref) and not self._allows_references:
            raise InvalidArgumentsError(
                f"An argument is the result of {value.call.name}, which only Caller can supply. Give a value."
            )
        if isinstance(value, dict):
            return {key: self._copy_value(item, depth + 1) for key, item in value.items()}
        return [self._copy_value(item, depth + 1) for item in value] if isinstance(value, list) else value


def parse_arguments(
    code: ParsedCode,
    name: str,
    node: ast.Call,
    json_schema: Mapping[str, Any],
    parse_value: Callable[[ast.expr], Any],
) -> dict[str, Any]:
    """Return the positional and keyword arguments of `node` by their keys in `json_schema`."""
    keys = list(json_schema.get("properties", ()))
    if len(node.args) > len(keys):
        raise InvalidArgumentsError(
            f"{name} got {len(node.args)} positional arguments but takes {keys}. Name each argument."
        )
    pairs = [(key, parse_value(item)) for key, item in zip(keys, node.args, strict=False)]
    for keyword in node.keywords:
        value = parse_value(keyword.value)
        if keyword.arg is not None:
            key = code.unmask_text(keyword.arg)
            if key not in keys:
                key = dict(zip(to_python_names(keys), keys, strict=True)).get(key, key)
            pairs.append((key, value))
        elif isinstance(value, dict):
            pairs.extend(value.items())
        else:
            raise build_unsupported_error(code, keyword)
    return build_unique_dict(pairs)


def build_unsupported_error(code: ParsedCode, node: ast.AST) -> InvalidArgumentsError:
    return InvalidArgumentsError(
        f"{code.describe_node(node)} is not allowed. Use only calls to the tools, literal values, "
        "and names or public fields of results."
    )


def _get_child(value: Any, segment: str | int) -> Any:
    """Return `value[segment]`, or a reference to it if `value` is a call's result."""
    if isinstance(value, Ref):
        return Ref(value.call, (*value.path, segment))
    try:
        return value[segment]
    except (LookupError, TypeError):
        raise InvalidArgumentsError(
            f"{truncate_repr(value)} has no {truncate_repr(segment)}. Pick a part that exists."
        ) from None
