"""Each case is a text with the expected mentions between ⟦ and ⟧."""

from datetime import date, datetime, time

import pytest

from tests.alignment.marked import assert_mentions

NINTH_OF_MARCH = [
    "on ⟦9 March 2026⟧.",
    "Monday, ⟦March 9, 2026⟧ at noon",
    "⟦Mar. 9th, 2026⟧",
    "the ⟦9th of March, 2026⟧",
    "the ⟦ninth of March 2026⟧",
    "this ⟦9th day of March, 2026⟧",
    "⟦09-MAR-26⟧",
    "⟦09MAR2026⟧",
    "⟦9 Mar '26⟧",
    "⟦2026-Mar-09⟧",
    "⟦9 March\n2026⟧",
    "Room 4 ⟦March 9, 2026⟧",
    "am ⟦9. März 2026⟧",
    "am ⟦9. Ma\u0308rz 2026⟧",
    "le ⟦9 mars 2026⟧",
    "el ⟦9 de marzo de 2026⟧",
    "⟦9 марта 2026⟧ г.",
    "于⟦2026年3月9日⟧发货",
    "⟦２０２６年３月９日⟧",
    "⟦二〇二六年三月九日⟧",
    "⟦令和8年3月9日⟧",
    "⟦2026년 3월 9일⟧에",
    "⟦2026. 3. 9⟧.",
    "⟦2026-03-09⟧",
    "⟦2026-03-09⟧T10:00:00Z",
    "⟦2026/3/9⟧",
    "⟦20260309⟧",
    "⟦09.03.2026⟧",
    "⟦09/03/2026⟧ and ⟦03/09/2026⟧",
    "⟦3/9/26⟧",
    "Ann,⟦2026-03-09⟧,4",
    "Ann,4,⟦9 March 2026⟧",
    "⟦09/03/2026⟧-12/03/2026",
    "01/03/2026-⟦09/03/2026⟧",
    "2026-03-01/⟦2026-03-09⟧",
    "⟦9–12 March 2026⟧",
    "⟦March 5-9, 2026⟧",
    "Plan for 2026: ship on ⟦9 March⟧",
    "Plan for 2026: ship on ⟦March 9⟧, 12 crates",
    "Plan for 2026: ship on ⟦9 March⟧ 12 crates",
    # Similar texts that must not match.
    "19 March 2026",
    "March 19, 2026",
    "9 March 2025 or 2026",
    "9 May 2026",
    "9 March",
    "March 2026",
    "9 March 20261",
    "03.09.2026",
    "2026-09-03",
    "2026-03-091",
    "2026年3月19日",
    "2025年3月9日, 2026",
    "1.9.3.2026",
    "9 Marchers 2026",
    "In 2026, 9 may march",
]


@pytest.mark.parametrize("marked_text", NINTH_OF_MARCH)
@pytest.mark.parametrize("value", [date(2026, 3, 9), "2026-03-09"], ids=["date", "str"])
def test_date_mentions(marked_text, value):
    assert_mentions(marked_text, value)


@pytest.mark.parametrize(
    ("marked_text", "value"),
    [
        ("le ⟦1er août 2026⟧", date(2026, 8, 1)),
        ("⟦May twenty-first, 1999⟧", date(1999, 5, 21)),
        ("since ⟦March 2026⟧", "2026-03"),
        ("since March 2026", date(2026, 3, 1)),
        ("⟦2026-13-45⟧", "2026-13-45"),
        ("⟦14:30⟧, ⟦2:30 pm⟧, ⟦2.30 P.M.⟧, ⟦14h30⟧, ⟦14.30 Uhr⟧", time(14, 30)),
        ("⟦午後2時30分⟧ ⟦下午2点半⟧ ⟦오후 2시 30분⟧", "14:30:00"),
        ("at ⟦7pm⟧", "19:00"),
        ("⟦12 pm⟧ or ⟦noon⟧, not 12 am", time(12)),
        ("2:30 am", time(14, 30)),
        ("2:30 pm", time(2, 30)),
        ("2:30 pm", "02:30"),
        ("14:30:15", time(14, 30)),
        ("10:14:30", time(14, 30)),
        ("$14.30", time(14, 30)),
        ("open 09:00-⟦17:00⟧", time(17)),
        ("a 2h wait, 2時間", time(2)),
        ("⟦9 March 2026 at 2:30 pm⟧", datetime(2026, 3, 9, 14, 30)),
        ("⟦2:30 pm on March 9, 2026⟧", "2026-03-09T14:30:00"),
        ("⟦2026-03-09T14:30:00Z⟧", "2026-03-09T14:30:00Z"),
        ("⟦2026-03-09 14:30⟧", "2026-03-09T14:30:00+01:00"),
        ("⟦9 March 2026⟧", "2026-03-09T00:00:00"),
        ("9 March 2026 at 3:30 pm", datetime(2026, 3, 9, 14, 30)),
        ("9 March 2026 at 3:30 pm", datetime(2026, 3, 9)),
        ("9 March 2026", datetime(2026, 3, 9, 14, 30)),
    ],
)
def test_time_datetime_and_partial_date_mentions(marked_text, value):
    assert_mentions(marked_text, value)
