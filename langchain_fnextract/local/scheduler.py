"""Assign requests to the engine's slots, within its context size, so that cached prefixes are reused."""

import os.path
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

_BYTES_PER_TOKEN = 2  # a low estimate, so that admitted requests fit
_MIN_PREFIX_BYTES = 150  # a shorter prefix is not worth a wait or another prompt's eviction


@dataclass(eq=False)
class _Slot:
    id: int
    prompt: bytes = b""
    reserved_tokens: int = 0

    @property
    def is_idle(self) -> bool:
        return self.reserved_tokens == 0

    def count_cached_bytes(self, prompt: bytes) -> int:
        return len(os.path.commonprefix([self.prompt, prompt]))  # noqa: RUF071 - these are not paths


class Scheduler:
    """A first-in, first-out scheduler of requests.

    The slots share one context, and llama.cpp fails every running request when it overflows. Each slot caches
    its last prompt. `copy_slot(source_id, target_ids)` copies that cache, so that a prefix is evaluated once.
    """

    def __init__(
        self,
        slot_count: int,
        max_running: int,
        context_size: int,
        copy_slot: Callable[[int, Sequence[int]], None],
    ) -> None:
        self.is_closed = False
        self._slots = [_Slot(slot_id) for slot_id in range(slot_count)]  # least recently used first
        self._max_running = max_running
        self._context_size = context_size
        self._copy_slot = copy_slot
        self._queue: deque[object] = deque()
        self._condition = threading.Condition()

    @contextmanager
    def reserve_slot(self, prompt: bytes, max_tokens: int) -> Iterator[int]:
        """Wait for a slot, and yield its id."""
        token_count = len(prompt) // _BYTES_PER_TOKEN + max_tokens
        ticket = object()
        with self._condition:
            self._queue.append(ticket)
            try:
                self._condition.wait_for(lambda: self._queue[0] is ticket and self._has_capacity(token_count))
                slot = self._choose_slot(prompt)
                slot.prompt, slot.reserved_tokens = prompt, token_count
            finally:
                self._queue.remove(ticket)
                self._condition.notify_all()
        try:
            yield slot.id
        finally:
            with self._condition:
                slot.reserved_tokens = 0
                self._slots.remove(slot)
                self._slots.append(slot)
                self._condition.notify_all()

    def close(self) -> None:
        """Cancel all requests, and wait until every slot is idle."""
        with self._condition:
            self.is_closed = True
            self._condition.wait_for(lambda: all(slot.is_idle for slot in self._slots))

    def _has_capacity(self, token_count: int) -> bool:
        reservations = [slot.reserved_tokens for slot in self._slots if not slot.is_idle]
        fits_context = not reservations or sum(reservations) + token_count <= self._context_size
        return len(reservations) < self._max_running and fits_context

    def _choose_slot(self, prompt: bytes) -> _Slot:
        """Return the slot with the longest cached prefix of `prompt`, or else the least recently used one.

        If a busy slot's prefix is much longer, wait for that slot and copy its cache for queued requests.
        """
        prefix_sizes = {slot: slot.count_cached_bytes(prompt) for slot in self._slots}
        idle_slots = [slot for slot in self._slots if slot.is_idle]
        best_idle_slot = max(idle_slots, key=prefix_sizes.__getitem__)
        best_slot = max(prefix_sizes, key=prefix_sizes.__getitem__)
        if prefix_sizes[best_slot] - prefix_sizes[best_idle_slot] < _MIN_PREFIX_BYTES:
            return best_idle_slot if prefix_sizes[best_idle_slot] >= _MIN_PREFIX_BYTES else idle_slots[0]
        self._condition.wait_for(lambda: best_slot.is_idle)
        max_copy_count = min(len(self._queue), self._max_running - 1)
        candidates = [slot for slot in idle_slots if prefix_sizes[slot] < prefix_sizes[best_slot]]
        targets = candidates[:max_copy_count]
        if not self.is_closed:
            self._copy_slot(best_slot.id, [slot.id for slot in targets])
        for slot in targets:
            slot.prompt = best_slot.prompt
        return best_slot
