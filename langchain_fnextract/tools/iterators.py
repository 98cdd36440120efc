"""The generators in a tool's result -> lists of their items, up to a limit."""

import csv
import itertools
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from ..concurrency import run_awaitable
from ..containers import copy_containers

MAX_ITEM_COUNT = 10_000
_MAX_TOTAL_ITEM_COUNT = 100_000
# Any other iterator, such as a file or `iter(rows)`, may be a position that the tool shares with others.
_LAZY_TYPES: tuple[type, ...] = (
    *(GeneratorType, map, filter, zip, enumerate, reversed, type(reversed([])), type({}.values())),
    *(itertools.chain, itertools.islice, itertools.product, itertools.combinations, itertools.permutations),
    csv.DictReader,
)


class TruncatedItems(list[Any]):
    """The first items of a generator that yields more."""


def has_truncated_items(value: Any) -> bool:
    """Return whether `value` is a `TruncatedItems`, or has one in its containers."""
    matches: list[TruncatedItems] = []
    copy_containers(value, {TruncatedItems: matches.append})
    return bool(matches)


class ItemCollector:
    """Copies one result's containers, with a list in place of each generator, `map` or the like."""

    def __init__(self) -> None:
        self._remaining_count = _MAX_TOTAL_ITEM_COUNT
        self._async_generators: list[AsyncGenerator[Any, Any]] = []
        self._converters: dict[type, Any] = dict.fromkeys(_LAZY_TYPES, self._list_items)
        self._converters[AsyncGeneratorType] = self._defer_generator

    def collect_items(self, result: Any) -> Any:
        result = copy_containers(result, self._converters)
        return run_awaitable(self._replace_async_generators(result)) if self._async_generators else result

    async def acollect_items(self, result: Any) -> Any:
        return await self._replace_async_generators(copy_containers(result, self._converters))

    def _defer_generator(self, generator: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
        self._async_generators.append(generator)
        return generator

    async def _replace_async_generators(self, value: Any) -> Any:
        generators, self._async_generators = dict.fromkeys(self._async_generators), []
        lists = {generator: await self._alist_items(generator) for generator in generators}
        return copy_containers(value, {AsyncGeneratorType: lists.get}) if lists else value

    def _list_items(self, iterator: Iterable[Any]) -> list[Any]:
        items: list[Any] = []
        for item in iterator:
            if not self._reserve_item(len(items)):
                if isinstance(iterator, GeneratorType):
                    iterator.close()
                return TruncatedItems(items)
            items.append(copy_containers(item, self._converters))
        return items

    async def _alist_items(self, generator: AsyncGenerator[Any, Any]) -> list[Any]:
        items: list[Any] = []
        async with aclosing(generator):
            async for item in generator:
                if not self._reserve_item(len(items)):
                    return TruncatedItems(items)
                items.append(await self.acollect_items(item))
        return items

    def _reserve_item(self, index: int) -> bool:
        """Count an item, and return whether both its list and the whole result are within their limits."""
        self._remaining_count -= 1
        return index < MAX_ITEM_COUNT and self._remaining_count >= 0
