"""Build DOCX and XLSX files in memory."""

import io
import zipfile

import docx
import openpyxl
from PIL import Image


def save_to_bytes(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def replace_in_archive(data, *replacements):
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(data)) as source,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for part in source.namelist():
            content = source.read(part)
            for old, new in replacements:
                content = content.replace(old.encode(), new.encode())
            target.writestr(part, content)
    return file.getvalue()


def build_workbook(cells):
    workbook = openpyxl.Workbook()
    for (row, column), value in cells.items():
        workbook.active.cell(row, column, value)
    return save_to_bytes(workbook)


def build_word_file(body_xml):
    return replace_in_archive(save_to_bytes(docx.Document()), ("<w:body>", f"<w:body>{body_xml}"))


def build_word_table(first_row, later_row, row_count):
    return build_word_file(
        f"<w:tbl><w:tr>{first_row}</w:tr>{f'<w:tr>{later_row}</w:tr>' * row_count}</w:tbl>"
    )


def build_word_cell(text):
    return f"<w:tc><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>"


def add_parts(data, source_part, **parts):
    """Add each part beside `source_part`, with a relationship whose id and type are the part's name."""
    links = "".join(f'<Relationship Id="{name}" Type="urn:/{name}" Target="{name}.xml"/>' for name in parts)
    file = io.BytesIO(replace_in_archive(data, ("</Relationships>", f"{links}</Relationships>")))
    with zipfile.ZipFile(file, "a") as archive:
        for name, content in parts.items():
            archive.writestr(f"{source_part.rpartition('/')[0]}/{name}.xml", content)
    return file.getvalue()


def build_png():
    file = io.BytesIO()
    Image.new("RGB", (8, 8), "gray").save(file, "PNG")
    return file.getvalue()
