"""Search for the mentions of dates, times and datetimes."""

import re
from bisect import bisect_left
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from functools import cached_property

from ..text import Ranges, group_by_value
from ..text.conventions import Conventions
from ..text.dates import DateParts, find_dates
from ..text.times import TimeParts, find_times

_MAX_DATE_TIME_GAP = 16  # characters between a date and its time, as in ", starting at "
_ARBITRARY_DATE = date(2000, 1, 2)


class TemporalIndex:
    """The dates and times of a text. Adding `shift` to an offset gives one in the text of `conventions`."""

    def __init__(self, text: str, conventions: Conventions, shift: int) -> None:
        self._text, self._conventions, self._shift = text, conventions, shift

    def find_month(self, year: int, month: int) -> Ranges:
        return self._dates.get((year, month, 0), [])

    def find_value(self, value: date | time) -> Ranges:
        """Return the ranges that state `value`. If both have a time zone, they must be the same instant."""
        if not isinstance(value, datetime | time):
            return self._find_date(value)
        moment = datetime.combine(_ARBITRARY_DATE, value) if isinstance(value, time) else value
        ranges: Ranges = []
        for offset in self._utc_offsets:
            with suppress(OverflowError):  # The conversion can leave the range of `datetime`.
                local = _convert_zone(moment, offset)
                parts = (local.hour, local.minute, local.second, offset)
                if isinstance(value, time):
                    ranges += self._times.get(parts, [])
                else:
                    ranges += self._extend_to_time(self._find_date(local), parts)
        return ranges

    def _find_date(self, value: date) -> Ranges:
        ranges = self._dates.get((value.year, value.month, value.day), [])
        yearless_ranges = self._dates.get((0, value.month, value.day))
        if yearless_ranges and value.year in self._conventions.years:
            return ranges + yearless_ranges
        return ranges

    def _extend_to_time(self, date_ranges: Ranges, time_parts: TimeParts) -> Ranges:
        """Return the `date_ranges` that are adjacent to a mention of `time_parts`, extended over it."""
        time_ranges = self._times.get(time_parts, [])
        ranges = []
        for start, end in date_ranges:
            index = bisect_left(time_ranges, (end, 0))
            if index < len(time_ranges) and self._is_adjacent(end, time_ranges[index][0]):
                ranges.append((start, time_ranges[index][1]))
            elif index and self._is_adjacent(time_ranges[index - 1][1], start):
                ranges.append((time_ranges[index - 1][0], end))
            elif time_parts == (0, 0, 0, None) and not self._has_time_after(end):
                ranges.append((start, end))  # a date in a datetime field
        return ranges

    def _has_time_after(self, end: int) -> bool:
        times = find_times(self._text[end : end + 2 * _MAX_DATE_TIME_GAP])
        return any(self._is_adjacent(end, end + start) for _, start, _ in times)

    def _is_adjacent(self, end: int, start: int) -> bool:
        """Return whether the gap from `end` to `start` is short, with no digit and at most one line break."""
        return 0 <= start - end <= _MAX_DATE_TIME_GAP and not re.search(r"\d|\n.*\n", self._text[end:start])

    @cached_property
    def _dates(self) -> dict[DateParts, Ranges]:
        get_orders = self._conventions.get_date_orders
        return group_by_value(
            find_dates(self._text, lambda offset, separator: get_orders(offset + self._shift, separator))
        )

    @cached_property
    def _times(self) -> dict[TimeParts, Ranges]:
        return group_by_value(sorted(find_times(self._text), key=lambda match: match[1]))

    @cached_property
    def _utc_offsets(self) -> set[int | None]:
        return {None, *(parts[3] for parts in self._times)}


def _convert_zone(moment: datetime, offset: int | None) -> datetime:
    """Return `moment` at a UTC offset in minutes, or unchanged if either has no time zone."""
    if offset is None or moment.utcoffset() is None:
        return moment
    return moment.astimezone(timezone(timedelta(minutes=offset)))
