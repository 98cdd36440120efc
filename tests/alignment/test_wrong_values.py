"""A value that misreads the text gets no span, and the true value gets one between ⟦ and ⟧."""

from datetime import date

import pytest

from langchain_fnextract import locate
from tests.alignment.marked import assert_mentions

# The text, the true value and the wrong value.
MISREADINGS = {
    "decimal mark": [
        ("Miete ⟦1.250⟧ €, Summe 2.333,50 €", 1250, 1.25),
        ("Miete ⟦1.250⟧, Zins 3,5 %, siehe 4.1", 1250, 1.25),
        ("⟦1.250⟧ von 3.400.000 Stück", 1250, 1.25),
        ("⟦1,250⟧ kg zu 3,50 €", 1.25, 1250),
        ("⟦1.250⟧ kg for $1,200.50, rooms 3,4", 1.25, 1250),
        ("⟦1.459⟧ € a litre, 45.20 € in all", 1.459, 1459),
        ("| a | ⟦1.250⟧ | 1.500 |\n| b | 2.333,50 | 7.25 |", 1250, 1.25),
        ("a\t1.250\t⟦1.500⟧\nb\t2.333,50\t7.25", 1.5, 1500),
    ],
    "date order": [
        ("Issued 25/03/2026, due ⟦04/05/2026⟧", date(2026, 5, 4), date(2026, 4, 5)),
        ("Due ⟦4/5/26⟧, issued 3/25/26", date(2026, 4, 5), date(2026, 5, 4)),
        ("Issued 25.03.2026, due ⟦04-05-2026⟧", date(2026, 5, 4), date(2026, 4, 5)),
        ("Issued 03/25/2026, due ⟦04.05.2026⟧", date(2026, 5, 4), date(2026, 4, 5)),
        ("uk,us\n25/03/2026,03/25/2026\n⟦04/05/2026⟧,06/07/2026", date(2026, 5, 4), date(2026, 4, 5)),
        ("uk,us\n25/03/2026,03/25/2026\n04/05/2026,⟦06/07/2026⟧", date(2026, 6, 7), date(2026, 7, 6)),
    ],
    "time zone": [
        ("⟦2026-03-09T14:30:00+09:00⟧", "2026-03-09T05:30:00Z", "2026-03-09T14:30:00Z"),
        ("⟦2026-03-09T14:30:00+09:00⟧", "2026-03-09T14:30:00+09:00", "2026-03-09T14:30:00-09:00"),
        ("2026-03-09T⟦14:30:00+09:00⟧", "05:30Z", "14:30Z"),
        ("⟦2026-03-09T22:30-05:00⟧", "2026-03-10T03:30:00Z", "2026-03-09T22:30:00Z"),
        ("⟦9 Mar 2026 14:30:00 -0500⟧", "2026-03-09T19:30:00Z", "2026-03-09T14:30:00Z"),
        ("⟦2:30 pm PST on March 9, 2026⟧", "2026-03-09T14:30:00-08:00", "2026-03-09T14:30:00Z"),
        ("at ⟦14:30 (UTC+5:30⟧)", "09:00:00Z", "14:30:00Z"),
        ("⟦2026-03-09T14:30:00Z⟧", "2026-03-09T15:30:00+01:00", "2026-03-09T14:30:00+01:00"),
    ],
    "scale": [
        ("выручка ⟦12 млн⟧ руб.", 12_000_000, 12),
        ("⟦3,5 mld⟧ zł", 3_500_000_000, 3.5),
        ("⟦40 tys⟧. osób", 40_000, 40),
        ("⟦2 miljoen⟧ euro", 2_000_000, 2),
        ("⟦7 miliardi⟧ di euro", 7_000_000_000, 7),
        ("⟦5 mil millones⟧ de euros", 5_000_000_000, 5000),
        ("R$ ⟦1,2 bilhão⟧", 1_200_000_000, 1.2),
        ("soit ⟦3 Md⟧€", 3_000_000_000, 3),
        ("soit ⟦12 M⟧€", 12_000_000, 12),
        ("between ⟦2⟧ and 4 billion", 2_000_000_000, 2),
        ("between ⟦two⟧ and four billion", 2_000_000_000, 2),
        ("от ⟦2⟧ до 4 млрд", 2_000_000_000, 2),
        ("from $⟦3⟧ to $5 million", 3_000_000, 3),
        ("$⟦3⟧-5 million", 3_000_000, 3),
        ("$3-⟦5 million⟧", 5_000_000, 5),
        ("$⟦3⟧–5M", 3_000_000, 3),
        ("⟦3⟧~5万円", 30_000, 3),
        ("from ⟦500⟧ to 4 million", 500, 500_000_000),
    ],
    "sign": [
        ("⟦零下5⟧度", -5, 5),
        ("⟦零下五⟧度", -5, 5),
        ("⟦영하 7⟧도", -7, 7),
        ("⟦△1,500⟧", -1500, 1500),
        ("利益は⟦▲1,500⟧円", -1500, 1500),
        ("Index ▲⟦15⟧", 15, -15),
        ("⟦-3万⟧", -30_000, 30_000),
        ("⟦минус 8⟧ градусов", -8, 8),
        ("il fait ⟦moins 4⟧ degrés", -4, 4),
        ("au moins ⟦4⟧ jours, al menos ⟦4⟧ días", 4, -4),
        ("it was ⟦5 degrees below zero⟧", -5, 5),
    ],
    "part of a number": [
        ("⟦14⟧ crates on 14 March 2026", 14, -14),
        ("on ⟦14 March 2026⟧", date(2026, 3, 14), 14),
        ("⟦March 14, 2026⟧", date(2026, 3, 14), "14"),
        ("⟦2026年3月14日⟧", date(2026, 3, 14), 3),
        ("on 14 March ⟦2026⟧", 2026, 14),
        ("⟦+44 20 7946 0958⟧", "+44 20 7946 0958", 7946),
        ("⟦+44 20 7946 0958⟧", "+442079460958", 44),
        ("⟦020 7946 0958⟧", "020 7946 0958", "7946"),
        ("⟦(415) 555-0132⟧", "(415) 555-0132", -415),
        ("⟦(415) 555-0132⟧", "(415) 555-0132", 415),
        ("⟦DE89 3704 0044 0532 0130 00⟧", "DE89370400440532013000", 3704),
        ("⟦+1 415.555.0132⟧", "+1 415.555.0132", 1),
        ("2026: ⟦March 14th⟧", date(2026, 3, 14), 14),
        ("add ⟦1 1/2⟧ cups", 1.5, 1),
        ("add ⟦2 ¾⟧ cups", 2.75, 2),
    ],
    "part of a quote": [
        ("type ⟦AB-⟧, male", "AB-", "AB"),
        ("type ⟦AB⟧, male", "AB", "AB-"),
        ("type ⟦O+⟧", "O+", "O-"),
        ("rated ⟦BBB+⟧ today", "BBB+", "BBB"),
        ("give ⟦5 mg/kg⟧", "5 mg/kg", "5 mg"),
        ("a ⟦40 m²⟧ flat", "40 m²", "40 m"),
        ("raised ⟦$3 million⟧", "$3 million", "$3"),
        ("⟦$3 to $5 million⟧", "$3 to $5 million", "$3"),
        ("raised ⟦$3M⟧", "$3M", "$3"),
    ],
    "year": [
        ("In 2026 we shipped 2000 units on ⟦12 March⟧", date(2026, 3, 12), date(2000, 3, 12)),
        ("2026 Plan\nAn order for 2000 crates, on ⟦12 March⟧", date(2026, 3, 12), date(2000, 3, 12)),
        ("Sent 01/02/2026. Pay $2000 by ⟦12 March⟧", date(2026, 3, 12), date(2000, 3, 12)),
        ("The 2026 season. Quantity: 2000. Due ⟦12 March⟧", date(2026, 3, 12), date(2000, 3, 12)),
    ],
    "time of day": [
        ("at ⟦7:30 in the evening⟧", "19:30", "07:30"),
        ("at ⟦10:30 at night⟧", "22:30", "10:30"),
        ("at ⟦2 in the morning⟧", "02:00", "14:00"),
        ("tonight at ⟦8:15⟧", "20:15", "08:15"),
        ("⟦half past seven in the evening⟧", "19:30", "19:00"),
        ("⟦quarter to 8 in the morning⟧", "07:45", "08:00"),
        ("um ⟦7:30 Uhr abends⟧", "19:30", "07:30"),
        ("um ⟦7:30 am Abend⟧", "19:30", "07:30"),
        ("à ⟦7 heures du soir⟧", "19:00", "07:00"),
        ("в ⟦7:30 вечера⟧", "19:30", "07:30"),
    ],
}


@pytest.mark.parametrize(
    ("marked_text", "true_value", "wrong_value"),
    [pytest.param(*case, id=f"{kind}: {case[0]}") for kind, cases in MISREADINGS.items() for case in cases],
)
def test_only_the_true_value_has_evidence(marked_text, true_value, wrong_value):
    assert_mentions(marked_text, true_value)
    assert_mentions(marked_text.replace("⟦", "").replace("⟧", ""), wrong_value)


def test_count_is_not_a_year():
    assert locate("We shipped 2000 units on 12 March", [date(2000, 3, 12)]) == [None]


@pytest.mark.parametrize(
    ("marked_text", "value"),
    [
        ("⟦10⟧-15 kg", 10),
        ("10-⟦15⟧ kg", 15),
        ("10-⟦15⟧kg", "15"),
        ("⟦3⟧-5%", 3),
        ("⟦3⟧-5%", 0.03),
        ("3-⟦5⟧%", 5),
        ("⟦1.5⟧-2.5 litres", 1.5),
        ("$1,200-⟦1,500⟧", 1500),
        ("aged ⟦25⟧-34", 25),
        ("from ⟦$500⟧ to $4 million", "$500"),
        ("500-⟦1000⟧ people", 1000),
        ("a ⟦3⟧-5-year term", 3),
        ("floor ⟦2⟧ and 4 million visitors", 2),
        ("call 555-0132 today", 555),
        ("call 555-0132 today", 132),
        ("dial 555-1234 today", 1234),
        ("won 3-1 today", 3),
        ("lost 1-3 to Leeds", 3),
        ("10-15 kg", -15),
        ("9-12 March 2026", 9),
    ],
)
def test_range_ends_match_before_a_unit_or_noun(marked_text, value):
    assert_mentions(marked_text, value)


@pytest.mark.parametrize(
    ("marked_text", "value"),
    [
        ("в ⟦Москве⟧", "Москва"),
        ("из ⟦Нижнего Новгорода⟧", "Нижний Новгород"),
        ("с ⟦Анной Петровой⟧", "Анна Петрова"),
        ("на ⟦Красной площади⟧", "Красная площадь"),
        ("mieszka w ⟦Warszawie⟧", "Warszawa"),
        ("jadę z ⟦Krakowa⟧", "Kraków"),
        ("της ⟦Αθήνας⟧", "Αθήνα"),
        ("⟦Müllers⟧ Haus", "Müller"),
        ("Das ist ⟦Anna Schmidts⟧ altes Haus", "Anna Schmidt"),
        ("в Московии", "Москва"),
        ("нет веры", "Вера"),
        ("Annabel", "Ann"),
        ("Anna Haus", "Ann"),
        ("the Williams Group", "William"),
        ("Roberts, 30", "Robert"),
        ("Roberts Inc", "Robert"),
        ("Das ist Andreas Müller", "Andrea"),
        ("в ⟦Уфе⟧", "Уфа"),
    ],
)
def test_name_matches_with_a_case_ending(marked_text, value):
    assert_mentions(marked_text, value)


@pytest.mark.parametrize(
    ("marked_text", "value"),
    [
        ("25/03/2026, 03/25/2026, ⟦04/05/2026⟧", date(2026, 4, 5)),
        ("$1,200.50, 2.333,50 €, ⟦1.250⟧", 1.25),
        ("$1,200.50 or ⟦1.250⟧ €", 1250),
        ("host 192.168.100.200 has ⟦1,250⟧ files", 1250),
        ("Sales\nMarch ⟦14⟧\nApril 20", 14),
        ("these ⟦3⟧ may fail", 3),
        ("2022 ⟦2023⟧ 2024 2025", 2023),
        ("up +⟦1 250 000 000⟧", 1_250_000_000),
        ("open ⟦09:00⟧-11:00", "09:00:00Z"),
    ],
)
def test_value_matches_where_the_text_does_not_exclude_it(marked_text, value):
    assert_mentions(marked_text, value)
