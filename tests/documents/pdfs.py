"""Build small PDF files from content streams, so that a test controls the text's position and order."""

import io

FULL_PAGE_IMAGE = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID c0> EI Q\n"


def draw_text(x, y, text, font_size=10):
    """Return the operators that draw `text`. `y` is measured from the top of a 600 by 800 page."""
    escaped = text.replace("\\", "\\\\").replace("(", "\\(").replace(")", "\\)")
    return f"BT /F1 {font_size} Tf {x} {800 - y} Td ({escaped}) Tj ET\n"


def draw_image(x, y, size):
    return FULL_PAGE_IMAGE.replace("600 0 0 800 0 0", f"{size} 0 0 {size} {x} {800 - y - size}")


def draw_line(x0, y0, x1, y1):
    return f"{x0} {800 - y0} m {x1} {800 - y1} l S\n"


def draw_table(rows, column_xs, top=100, row_height=14):
    """Return the operators that draw the cells column by column and bottom up, as report generators do."""
    cells = [
        (x, top + row_height * row_index, row[column_index])
        for column_index, x in enumerate(column_xs)
        for row_index, row in enumerate(rows)
    ]
    return "".join(draw_text(x, y, text) for x, y, text in reversed(cells) if text)


def draw_grid(xs, ys):
    vertical_lines = [draw_line(x, ys[0], x, ys[-1]) for x in xs]
    return "".join(vertical_lines + [draw_line(xs[0], y, xs[-1], y) for y in ys])


def build_pdf(*pages, page_keys="", catalog_keys="", font="/Encoding /WinAnsiEncoding", extra_objects=()):
    """Return a PDF with one page for each content stream in `pages`. `extra_objects` are numbered from 4."""
    first_page_id = 4 + len(extra_objects)
    page_references = " ".join(f"{first_page_id + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog_keys} >>",
        f"<< /Type /Pages /Kids [{page_references}] /Count {len(pages)} >>",
        f"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica {font} >>",
        *extra_objects,
    ]
    for index, content in enumerate(pages):
        objects.append(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Resources << /Font << /F1 3 0 R >> >> "
            f"/Contents {first_page_id + 2 * index + 1} 0 R {page_keys} >>"
        )
        objects.append(build_stream(content))
    output, offsets = "%PDF-1.4\n", []
    for object_id, body in enumerate(objects, 1):
        offsets.append(len(output))
        output += f"{object_id} 0 obj\n{body}\nendobj\n"
    xref_entries = "".join(f"{offset:010} 00000 n \n" for offset in offsets)
    xref_size = len(objects) + 1
    trailer = f"trailer\n<< /Size {xref_size} /Root 1 0 R >>\nstartxref\n{len(output)}\n%%EOF"
    output += f"xref\n0 {xref_size}\n0000000000 65535 f \n{xref_entries}{trailer}"
    return output.encode("cp1252")


def build_stream(content):
    return f"<< /Length {len(content)} >>\nstream\n{content}\nendstream"


def build_pdf_with_cmap(mapping, page):
    entries = " ".join(f"<{code:02x}> <{target}>" for code, target in mapping.items())
    cmap = f"1 begincodespacerange <00> <ff> endcodespacerange {len(mapping)} beginbfchar {entries} endbfchar"
    return build_pdf(page, font="/ToUnicode 4 0 R", extra_objects=[build_stream(cmap)])


def scan_first_page(data, image_format="PDF"):
    """Return the first page of the PDF `data` as a slightly skewed image."""
    import pypdfium2

    image = pypdfium2.PdfDocument(data)[0].render(scale=2).to_pil().crop((0, 100, 1000, 400))
    file = io.BytesIO()
    image.rotate(1.5, fillcolor="white", resample=3).convert("RGB").save(file, image_format)
    return file.getvalue()
