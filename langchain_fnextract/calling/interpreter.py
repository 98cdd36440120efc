"""Evaluates a plan's comprehensions, f-strings, operators and slices from their AST, without `eval`.

It runs no tool. A call whose result it lacks is collected and gives `UNKNOWN`, as does all that depends on
it. Once those calls have run, the expression is evaluated again, so no state is held in between.
"""

import ast
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ..errors import InvalidArgumentsError, ReplyError, truncate_repr
from ..replies import RawCall, Ref
from ..replies.program import build_unsupported_error, parse_arguments
from ..replies.syntax import ParsedCode, build_depth_error
from ..schema.malformed import find_malformed_values
from ..tools.registry import ToolRegistry
from . import operators
from .references import get_result_value, reject_truncated_result

UNKNOWN = Ref(RawCall("", {}))


class Interpreter:
    """One evaluation of an expression.

    Args:
        registry: The tools that it may call.
        variables: The values of its free names.
        results: The results of its calls so far, by their keys in `calls`. None checks the expression
            instead: every branch and loop body is visited once, and every call is collected.
    """

    def __init__(
        self, registry: ToolRegistry, variables: Mapping[str, Any], results: Mapping[str, Any] | None
    ) -> None:
        self.calls: dict[str, RawCall] = {}
        """The calls to run next, by a key that is their offset in the source with their loop indexes."""
        self.used_names: set[str] = set()
        self._used_keys: set[str] = set()
        self._registry, self._variables, self._results = registry, variables, results
        self._locals: ChainMap[str, Any] = ChainMap()
        self._key_prefix: list[int | str] = []
        self._budget = operators.Budget()

    def evaluate_source(self, source: str) -> Any:
        """Return the value of `source`, or `UNKNOWN`. Raises `ReplyError` if it is invalid."""
        self._code = ParsedCode(source)
        try:
            value = self._evaluate_node(self._code.get_expression())
        except RecursionError:
            raise build_depth_error() from None
        if self._results and self._results.keys() != self._used_keys:
            raise InvalidArgumentsError(
                "A call changed the data that the expression reads, so it has no value. "
                "Use the results of its calls, and don't repeat them."
            )
        self._budget.charge_size(value)
        return value

    def _evaluate_node(self, node: ast.expr) -> Any:
        unknown_nodes = []

        def evaluate_operand(operand: ast.expr) -> Any:
            if (value := self._evaluate_operation(operand)) is UNKNOWN:
                unknown_nodes.append(operand)
            return value

        self._budget.charge_cost(self._code.get_atom_length(node) // 10 + 1)
        value = self._code.parse_literal(node, evaluate_operand)
        if isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
            self._check_container(value)
        if unknown_nodes:
            return UNKNOWN
        if isinstance(node, ast.Set):
            with suppress(TypeError):  # A model may write a list of records in braces.
                return operators.remove_duplicates(value)
        return value

    def _check_container(self, value: Any) -> None:
        """Charge for the size of `value`, and raise `InvalidArgumentsError` if it has a duplicate key."""
        self._budget.charge_size(value)
        for _, malformed_value in find_malformed_values(value):
            raise InvalidArgumentsError(f"{malformed_value.reason}.")

    def _evaluate_operation(self, node: ast.expr) -> Any:
        evaluate = _EVALUATORS.get(type(node))
        if evaluate is None:
            raise build_unsupported_error(self._code, node)
        try:
            return evaluate(self, node)
        except (ReplyError, RecursionError):
            raise
        except Exception as error:  # a result's own operators may raise anything
            is_builtin = isinstance(error, TypeError | ValueError | ArithmeticError)
            reason = error if is_builtin else type(error).__name__
            raise InvalidArgumentsError(f"{self._code.describe_node(node)} failed: {reason}.") from error

    def _apply_function(self, function: Any, *operands: Any) -> Any:
        """Return `function` of `operands`, unless one is unknown, and charge for their sizes."""
        if any(operand is UNKNOWN for operand in operands):
            return UNKNOWN
        self._budget.charge_size(operands)
        return function(*operands)

    def _evaluate_name(self, node: ast.Name) -> Any:
        if fields := self._code.parse_f_string(node):
            return self._format_fields(node, fields)
        name = self._code.get_name(node) or ""
        if name in self._locals:
            return self._locals[name]
        if name not in self._variables:
            raise InvalidArgumentsError(f"The name {truncate_repr(name)} is not defined. Put text in quotes.")
        self.used_names.add(name)
        return self._variables[name]

    def _format_fields(self, node: ast.Name, fields: Sequence[str | tuple[ParsedCode, str]]) -> Any:
        outer_code, texts = self._code, []
        for index, field in enumerate(fields):
            if isinstance(field, str):
                texts.append(field)
                continue
            self._code, spec = field
            self._key_prefix.append(f"{node.lineno}:{node.col_offset}:{index}")
            try:
                value = self._evaluate_node(self._code.get_expression())
            finally:
                self._code = outer_code
                self._key_prefix.pop()
            texts.append(self._apply_function(operators.format_field, value, spec))
        return self._apply_function(lambda *parts: "".join(parts), *texts)

    def _evaluate_attribute(self, node: ast.Attribute) -> Any:
        key = self._code.unmask_text(node.attr)
        if key.startswith("_"):
            raise build_unsupported_error(self._code, node)
        return self._get_member(self._evaluate_node(node.value), key)

    def _evaluate_subscript(self, node: ast.Subscript) -> Any:
        value = self._evaluate_node(node.value)
        if not isinstance(node.slice, ast.Slice):
            return self._get_member(value, self._evaluate_node(node.slice))
        bounds = [
            bound and self._evaluate_node(bound)
            for bound in (node.slice.lower, node.slice.upper, node.slice.step)
        ]
        if value is UNKNOWN:
            return UNKNOWN
        items = self._apply_function(partial(operators.slice_value, value), *bounds)
        self._budget.charge_size(items)
        return items

    def _get_member(self, value: Any, key: Any) -> Any:
        if value is UNKNOWN or key is UNKNOWN:
            return UNKNOWN
        if not isinstance(key, str | int):
            raise TypeError("an index must be text or an integer")
        return get_result_value(value, (key,), "the expression")

    def _evaluate_arithmetic(self, node: ast.BinOp) -> Any:
        if type(node.op) not in operators.ARITHMETIC:
            raise build_unsupported_error(self._code, node)
        calculate = partial(operators.calculate_value, node.op)
        return self._apply_function(
            calculate, self._evaluate_node(node.left), self._evaluate_node(node.right)
        )

    def _evaluate_unary(self, node: ast.UnaryOp) -> Any:
        value = self._evaluate_node(node.operand)
        if isinstance(node.op, ast.Not):
            return UNKNOWN if value is UNKNOWN else not value
        if not isinstance(node.op, ast.USub):
            raise build_unsupported_error(self._code, node)
        return self._apply_function(partial(operators.calculate_value, ast.Mult(), -1), value)

    def _evaluate_comparison(self, node: ast.Compare) -> Any:
        left, is_true = self._evaluate_comparand(node.left), True
        for operation, right_node in zip(node.ops, node.comparators, strict=True):
            right = self._evaluate_comparand(right_node)
            is_true = self._apply_function(partial(operators.compare_values, operation), left, right)
            if is_true is not True and self._results is not None:
                break
            left = right
        return is_true if self._results is not None else UNKNOWN

    def _evaluate_comparand(self, node: ast.expr) -> Any:
        """Return the value of `node`. A set literal, which is otherwise a list, compares as a set."""
        value = self._evaluate_node(node)
        if isinstance(node, ast.Set) and value is not UNKNOWN:
            return set(map(operators.to_set_member, value))
        return value

    def _evaluate_boolean(self, node: ast.BoolOp) -> Any:
        for operand in node.values:
            value = self._evaluate_node(operand)
            if self._results is not None and (value is UNKNOWN or bool(value) == isinstance(node.op, ast.Or)):
                break
        return value if self._results is not None else UNKNOWN

    def _evaluate_conditional(self, node: ast.IfExp) -> Any:
        test = self._evaluate_node(node.test)
        if self._results is None:
            self._evaluate_node(node.body)
            self._evaluate_node(node.orelse)
        if self._results is None or test is UNKNOWN:
            return UNKNOWN
        return self._evaluate_node(node.body if test else node.orelse)

    def _evaluate_comprehension(self, node: ast.ListComp) -> Any:
        self._locals = self._locals.new_child()
        items = list(self._iter_elements(node.elt, node.generators))
        self._locals = self._locals.parents
        return UNKNOWN if self._results is None or any(item is UNKNOWN for item in items) else items

    def _iter_elements(self, element: ast.expr, loops: Sequence[ast.comprehension]) -> Iterator[Any]:
        """Yield the value of `element` in each iteration of the nested `loops`."""
        if not loops:
            yield self._evaluate_node(element)
            return
        loop, iterable = loops[0], self._evaluate_node(loops[0].iter)
        if self._results is not None and iterable is UNKNOWN:
            yield UNKNOWN
            return
        items = [UNKNOWN] if self._results is None else operators.list_items(iterable)
        self._budget.charge_cost(len(items))
        for index, item in enumerate(items):
            self._bind_target(loop.target, item)
            self._key_prefix.append(index)
            test = self._evaluate_boolean(ast.BoolOp(ast.And(), loop.ifs)) if loop.ifs else True
            if test is UNKNOWN and self._results is not None:
                yield UNKNOWN
            elif test:
                yield from self._iter_elements(element, loops[1:])
            self._key_prefix.pop()

    def _bind_target(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            values = [UNKNOWN] * len(target.elts) if value is UNKNOWN else operators.list_items(value)
            for item_target, item in zip(target.elts, values, strict=True):
                self._bind_target(item_target, item)
        elif isinstance(target, ast.Name) and (name := self._code.get_name(target)):
            self._locals[name] = value
        else:
            raise build_unsupported_error(self._code, target)

    def _evaluate_call(self, node: ast.Call) -> Any:
        """Return a record's fields or a tool's result."""
        registry, raw_name = self._registry, self._code.get_name(node.func) or ""
        name = registry.resolver.resolve_name(raw_name)
        if name is None and raw_name in registry.records:
            fields = parse_arguments(
                self._code, raw_name, node, registry.records[raw_name], self._evaluate_node
            )
            self._check_container(fields)
            return self._apply_function(lambda *_: fields, *fields.values())
        if name is None and raw_name and "." not in raw_name:
            raise registry.resolver.build_unknown_error(raw_name)
        if name is None or registry.is_reserved(name) or name == registry.response_name:
            raise build_unsupported_error(self._code, node)
        return self._evaluate_tool_call(name, node)

    def _evaluate_tool_call(self, name: str, node: ast.Call) -> Any:
        """Return the result of the call in `node`, or else collect the call and return `UNKNOWN`."""
        args = parse_arguments(
            self._code, name, node, self._registry.schemas[name].json_schema, self._evaluate_node
        )
        key = str([*self._key_prefix, node.lineno, node.col_offset])
        if self._results is not None and key in self._results:
            self._used_keys.add(key)
            reject_truncated_result(self._results[key], name)
            return self._results[key]
        if self._results is None or not any(value is UNKNOWN for value in args.values()):
            self._check_container(args)
            self.calls[key] = RawCall(name, args)
        return UNKNOWN


_EVALUATORS: dict[type[ast.AST], Any] = {
    ast.Name: Interpreter._evaluate_name,
    ast.Attribute: Interpreter._evaluate_attribute,
    ast.Subscript: Interpreter._evaluate_subscript,
    ast.BinOp: Interpreter._evaluate_arithmetic,
    ast.UnaryOp: Interpreter._evaluate_unary,
    ast.Compare: Interpreter._evaluate_comparison,
    ast.BoolOp: Interpreter._evaluate_boolean,
    ast.IfExp: Interpreter._evaluate_conditional,
    ast.ListComp: Interpreter._evaluate_comprehension,
    ast.Call: Interpreter._evaluate_call,
}
