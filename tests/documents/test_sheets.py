import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from tests.documents.office import save_to_bytes

FORMATTED_NUMBERS = [
    (4.5, r"0.0\%", "4.5%"),
    (4.5, '0.0"%"', "4.5%"),
    (-0.125, "0.0%;[Red](0.0%)", "-12.5%"),
    (19.995, '"R$" #,##0.00', "R$ 19.995"),
    (80, "#,##0.00\\ [$kr-414]", "80 kr"),
    (-80, '_("$"* #,##0_);_("$"* \\(#,##0\\);_("$"* "-"_)', "-$80"),
    (0, '_("$"* #,##0_);_("$"* \\(#,##0\\);_("$"* "-"_)', "0"),
    (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_)', "0"),
    (0, "0;-0;;@", "0"),
    (-3, '"Q1-"0', "-Q1-3"),
    (-5, '0" (net)";(0)" (net)"', "-5 (net)"),
    (1.25, "h:mm", "06:00:00"),
    (12, '0 "days"', "12 days"),
    (12, 'General" kg"', "12 kg"),
    (2_500_000, '0.0,,"M"', "2.5M"),
    (2_500_000, "#,##0,", "2500000"),
    (7, '"INV-"0000', "INV-0007"),
    (2025550143, "[<=9999999]###-####;(###) ###-####", "(202) 555-0143"),
    (1, '"Yes";;"No"', "Yes"),
    (0.25, "# ?/4", "0.25"),
    (12345.678, "0.00E+00", "12345.678"),
    (2.0625, "[h]:mm", "49:30"),
    (0.4375, "h:mm AM/PM", "10:30:00"),
    (46090, "[$-409]mmm\\-yy", "2026-03"),
    (46090.5, "dd/mm/yyyy hh:mm", "2026-03-09 12:00:00"),
]


def build_sheet(*rows):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(row)
    return sheet


def read_lines(read_file, sheet):
    return read_file("a.xlsx", save_to_bytes(sheet.parent)).text.split("\n")[2:]


def test_number_formats_keep_units_and_precision(read_file):
    sheet = build_sheet(["name", "value"], *(["x", value] for value, _, _ in FORMATTED_NUMBERS))
    for row_number, (_, number_format, _) in enumerate(FORMATTED_NUMBERS, 2):
        sheet.cell(row_number, 2).number_format = number_format
    assert read_lines(read_file, sheet)[2:] == [f"| x | {text} |" for _, _, text in FORMATTED_NUMBERS]


def test_superscripts_footnotes_and_strikethrough_are_marked(read_file):
    mark = TextBlock(InlineFont(vertAlign="superscript"), "3")
    sheet = build_sheet(
        ["a", "b", "c"], [CellRichText("10", mark), CellRichText("64", mark), 9], [CellRichText(mark, " Net")]
    )
    sheet["C2"].font = Font(strike=True)
    assert read_lines(read_file, sheet)[2:] == ["| 10³ | 64[^3] | ~~9~~ |", "", "[^3]: Net"]


def test_hidden_rows_columns_and_sheets_are_left_out_with_a_warning(read_file):
    sheet = build_sheet(["item", "cost", "price"], ["old", 1, 2], ["new", 3, 4])
    sheet.row_dimensions[2].hidden = sheet.column_dimensions["B"].hidden = True
    draft = sheet.parent.create_sheet("Draft")
    draft["A1"], draft.sheet_state = "draft", "veryHidden"
    document = read_file("a.xlsx", save_to_bytes(sheet.parent))
    assert document.text == "# Sheet\n\n| item | price |\n|---|---|\n| new | 4 |"
    assert document.warnings == [
        "Hidden rows, columns or sheets were left out. Unhide them to have them read."
    ]


def test_merged_cells_are_repeated_in_rows_and_above_columns(read_file):
    sheet = build_sheet(["Stock"], ["Shop", "Sales"], [None, "May", "June"], ["Hull", 1, 2], [None, 3, 4])
    for cell_range in ("A1:C1", "A2:A3", "B2:C2", "A4:A1000"):
        sheet.merged_cells.add(cell_range)
    assert read_lines(read_file, sheet) == [
        "Stock",
        "",
        "| Shop | Sales | Sales |",
        "| Shop | May | June |",
        "|---|---|---|",
        "| Hull | 1 | 2 |",
        "| Hull | 3 | 4 |",
    ]


def test_styled_empty_cells_do_not_count_as_a_range(read_file):
    sheet = build_sheet(["name", "fee"], ["Ann", 5])
    for row_number in range(1, 1400):
        sheet.cell(row_number, 16_384).number_format = "0"
    assert read_lines(read_file, sheet) == ["| name | fee |", "|---|---|", "| Ann | 5 |"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("3,5;1,75\n4,5;2,25\n", ["| 3,5 | 1,75 |", "| 4,5 | 2,25 |"]),
        ("Lee, Ann;Hull;3\nRay, Bob;York;4\n", ["| Lee, Ann | Hull | 3 |", "| Ray, Bob | York | 4 |"]),
        ("Ann,3,red;blue\nBob,4,tan;teal\n", ["| Ann | 3 | red;blue |", "| Bob | 4 | tan;teal |"]),
        ('Ann,Hull,3\nBob,",4\nCy,",5\n', ["| Ann | Hull | 3 |", '| Bob | " | 4 |', '| Cy | " | 5 |']),
        ('Ann,3,Hull\nBob,4,"\n', ["| Ann | 3 | Hull |", '| Bob | 4 | " |']),
        ('Ann,",x",3\nBob,"\ny",4\n', ["| Ann | ,x | 3 |", "| Bob | y | 4 |"]),
    ],
)
def test_csv_separators_and_ditto_marks(read_file, content, expected):
    assert read_file("a.csv", content).text.split("\n") == expected


def test_one_long_csv_row_does_not_pad_the_others(read_file):
    text = read_file("a.csv", "name,fee\n" + "Ann,1\n" * 20 + "all" + ",2" * 2000).text
    assert text == "| name | fee |\n|---|---|\n" + "| Ann | 1 |\n" * 20 + "| all" + " | 2" * 2000 + " |"


def test_number_hidden_by_its_format_is_a_warning(read_file):
    sheet = build_sheet(["Total", 57])
    sheet["B1"].number_format = ";;;"
    document = read_file("a.xlsx", save_to_bytes(sheet.parent))
    assert "57" not in document.text and document.warnings[0].startswith("Hidden text")


def test_merged_cell_that_starts_in_a_hidden_column_is_read(read_file):
    sheet = build_sheet(["Stock"], ["id", "item", "price"], [1, "tea", 3])
    sheet.merge_cells("A1:C1")
    sheet.column_dimensions["A"].hidden = True
    assert read_lines(read_file, sheet)[:3] == ["Stock", "", "| item | price |"]
