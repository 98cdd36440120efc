"""Generate this directory's files. Needs LibreOffice, python-docx, openpyxl, python-pptx and extract-msg."""

import io
import struct
import subprocess
from pathlib import Path

import docx
import openpyxl
import pptx
from docx.enum.style import WD_STYLE_TYPE
from extract_msg.ole_writer import OleWriter
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from PIL import Image


def convert_file(source, *suffixes):
    for suffix in suffixes:
        subprocess.run(["soffice", "--headless", "--convert-to", suffix, source], check=True)
    Path(source).unlink()


def generate_letters():
    letter = docx.Document()
    letter.sections[0].header.paragraphs[0].text = "Acme Ltd"
    paragraph = letter.add_paragraph("We counted 10")
    paragraph.add_run("5").font.superscript = True
    paragraph.add_run(" cafés at ")
    paragraph.add_run("€90").font.strike = True
    paragraph.add_run(" €75")
    paragraph.add_run(" or €60").font.hidden = True
    paragraph.add_run(".")
    for text in ("Pay.", "Collect."):
        letter.add_paragraph(text, "List Number")
    table = letter.add_table(3, 2)
    for index, value in enumerate(["Shop", "Qty", "Hull", "4", "", "7"]):
        table.cell(*divmod(index, 2)).text = value
    table.cell(1, 0).merge(table.cell(2, 0))
    letter.save("letter.docx")
    convert_file("letter.docx", "doc", "odt")


def generate_styled_letter():
    letter = docx.Document()
    letter.styles.add_style("Old", WD_STYLE_TYPE.CHARACTER).font.strike = True
    letter.styles.add_style("Withdrawn", WD_STYLE_TYPE.PARAGRAPH).font.strike = True
    letter.add_paragraph("The fee is ").add_run("€90.", "Old")
    letter.add_paragraph("The fee is €90.")
    letter.add_paragraph("Delivery is free.", "Withdrawn")
    letter.save("styles.docx")
    convert_file("styles.docx", "doc")


def generate_workbooks():
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    power = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "4"))
    for row in [
        ["Shop", "Cost", "Qty"],
        ["Hull", 1, power],
        [None, 2, 0.075],
        ["Old", 3, 4],
        ["York", 5, 46090],
    ]:
        sheet.append(row)
    sheet.merge_cells("A2:A3")
    sheet.row_dimensions[4].hidden = sheet.column_dimensions["B"].hidden = True
    sheet["C3"].number_format, sheet["C5"].number_format = "0.0%", "dd/mm/yyyy"
    sheet["A5"].font = Font(strike=True)
    draft = workbook.create_sheet("Draft")
    draft["A1"], draft.sheet_state = "draft", "hidden"
    workbook.save("stock.xlsx")
    convert_file("stock.xlsx", "xls", "ods")


def generate_workbook_with_image():
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    Image.new("RGB", (8, 8), "gray").save(file, "PNG")
    workbook.active["A1"] = "x"
    workbook.active.add_image(openpyxl.drawing.image.Image(file), "C3")
    workbook.save("logo.xlsx")
    convert_file("logo.xlsx", "xls")


def generate_slides():
    deck = pptx.Presentation()
    for layout in list(deck.slide_layouts)[2:]:
        deck.slide_layouts.remove(layout)
    for title in ("Draft", "", "Growth"):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text = title
    deck.slides[0].element.set("show", "0")
    paragraph = slide.placeholders[1].text_frame.paragraphs[0]
    paragraph.text = "10"
    exponent = paragraph.add_run()
    exponent.text = "5"
    exponent.font._element.set("baseline", "30000")
    deck.save("slides.pptx")
    subprocess.run(["soffice", "--headless", "--convert-to", "odp", "slides.pptx"], check=True)


def add_properties(writer, directory, header_size, properties):
    """Write integer, string and binary MAPI properties, by id, to the storage `directory`."""
    index = bytes(header_size)
    for property_id, value in properties.items():
        property_type = {int: 0x3, str: 0x1F, bytes: 0x102}[type(value)]
        if not isinstance(value, int):
            data = value.encode("utf-16-le") if isinstance(value, str) else value
            writer.addEntry(f"{directory}__substg1.0_{property_id:04X}{property_type:04X}", data)
        index += struct.pack(
            "<HHIQ", property_type, property_id, 6, value if isinstance(value, int) else len(data)
        )
    writer.addEntry(f"{directory}__properties_version1.0", index)


def generate_compound_files():
    writer = OleWriter()
    add_properties(
        writer, "", 32, {0x37: "Fees", 0x1000: "See the file.", 0xC1A: "Zoë", 0xC1F: "zoe@example.org"}
    )
    add_properties(
        writer, "__recip_version1.0_#00000000/", 8, {0xC15: 2, 0x3001: "Bob", 0x39FE: "bob@example.org"}
    )
    add_properties(
        writer, "__attach_version1.0_#00000000/", 8, {0x3705: 1, 0x3707: "a.csv", 0x3701: b"Ann,3"}
    )
    add_properties(writer, "__attach_version1.0_#00000001/", 8, {0x3705: 5, 0x3001: "Earlier"})
    writer.write("fees.msg")
    writer = OleWriter()
    writer.addEntry("EncryptedPackage", bytes(64))
    writer.write("locked.docx")


generate_letters()
generate_styled_letter()
generate_workbooks()
generate_workbook_with_image()
generate_slides()
generate_compound_files()
