from email.message import EmailMessage

import pytest

from tests.documents.pdfs import build_pdf, draw_image, draw_text


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("10<sup>−<b>4</b></sup> H<sub>2</sub>O 2<sup>nd</sup> 5<sup>a</sup>", "10⁻⁴ H₂O 2nd 5^a"),
        ('7<span style="vertical-align: super">2</span>', "7²"),
        ("<del>$<b>30</b></del> $25", "~~$30~~ $25"),
        ("<s><p>one<p>two</s>", "~~one~~\n\n~~two~~"),
        ("<style>.was{text-decoration:line-through}</style><i class=was>30</i> 25", "~~30~~ 25"),
        ('<p>Total <b hidden>0</b><b style="DISPLAY: none !important">1</b>57', "Total 57"),
        ("<style>.tab.on{display:block} .tab{display:none}</style><p class=tab>a<p class='tab on'>bb", "bb"),
        ("<style>@media print{p{display:none}} body{display:none} p:unknown{display:none}</style><p>a", "a"),
        ("<ol start=3><li><p>a<ol type=i><li>b<li value=9>c</ol><li>d</ol>", "3. a\n\ni. b\nix. c\n\n4. d"),
        ('<p>$80<sup><a href="#n">[4]</a></sup><p id=n>4. Net.', "$80[^4]\n\n[^4]: Net."),
        ("<style>p{display:none} @media (min-width:48em){.b{display:block}}</style><p>a<p class=b>bb", "bb"),
        ("<style>p{display:none} @supports (gap:0){@media (width>=9px){p{display:grid}}}</style><p>a", "a"),
        ("<style>b{display:none} @media (max-width:600px),print{b{display:block}}</style>a<b>b</b>", "a"),
        ("<style>p{display:none}</style><style media='(min-width:9px)'>p{display:block}</style><p>a", "a"),
        ("<style>:where(.a.b){display:none} .a{display:block}</style><p class='a b'>a", "a"),
        ("<div style='visibility:hidden'><p style='visibility:visible'>a</div>", "a"),
        (
            "<div style='visibility:hidden'>b<p>c<img alt=d><i style='visibility:initial'>shown</i>e</div>",
            "shown",
        ),
        ("<div style='display:none'><p style='visibility:visible'>b</div>a", "a"),
        (
            "<div style='font-size:0'>b<p style='font:bold 9pt serif'>shown<p style='font-size:2em'>c</div>",
            "shown",
        ),
        ("<style>p{FONT-SIZE:0px} p b{font-size:.5rem}</style><p>c<b>a</b> <b>b</b><i>d</i>", "a b"),
        ("<link rel=stylesheet href=a.css><p style='font-size:0'>b<i>a</i>", "a"),
        ("<p style='font-size:0.8em'>a<i style='font-size:0'>b</i>", "a"),
        (
            "<table><tr><td>1<td>2<td>3<tr><td style='visibility:hidden'>4<td>5<td>6</table>",
            "| 1 | 2 | 3 |\n|  | 5 | 6 |",
        ),
        ("<p hidden=until-found>a<p style='vertical-align:sub'>12", "a\n\n12"),
        ("<pre>10<sup>5</sup>  <s>9</s><b hidden>0</b><br>7</pre>", "10⁵  ~~9~~\n7"),
        ("<h2></h2><p>a<h3><b>b</b></h3>", "a\n\n### b"),
        ("<math><mfrac><mn>1</mn><msup><mn>2</mn><mn>3</mn></msup></mfrac></math>", "1/(2³)"),
        ('<img src=a.png alt=""><img src=b.gif width=1 height=1>a', "a"),
    ],
)
def test_markup_is_read_as_displayed(read_file, markup, expected):
    document = read_file("a.html", markup)
    assert (document.text, document.warnings) == (expected, [])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            "<tr><td>a<td>5<br>600<tr hidden><td>b<td>1<tr style='text-decoration:line-through'><td>c<td>2",
            ["| a | 5; 600 |", "| ~~c~~ | ~~2~~ |"],
        ),
        (
            "<tr><td><td colspan=3>Net<tr><td>a<td>$<td>(5<td>)<tr><td>b<td colspan=2>6<td><tr>"
            "<td>c<td><td>7<td>%",
            ["|  | Net |", "| a | $(5) |", "| b | 6 |", "| c | 7% |"],
        ),
        ("<tr><th>Unit<th>Sum<tr><td>$<td>5", ["| Unit | Sum |", "|---|---|", "| $ | 5 |"]),
    ],
)
def test_table_cells_keep_numbers_whole_and_apart(read_file, rows, expected):
    assert read_file("a.html", f"<table>{rows}</table>").text.split("\n") == expected


@pytest.mark.parametrize(
    ("markup", "warning"), [("<img src=a.png>", "Images"), (f"<p hidden>{'word ' * 50}</p>", "Hidden text")]
)
def test_image_and_long_hidden_text_are_warnings(read_file, markup, warning):
    document = read_file("a.html", f"{markup}<p>Order 7")
    assert document.text == "Order 7" and document.warnings[0].startswith(warning)


def test_mail_prefers_html_with_strikethrough_and_names_attachments_in_warnings(read_file):
    mail = EmailMessage()
    mail.set_content("Price 30 25")
    mail.add_alternative("Price <s>30</s> 25", subtype="html")
    pdf = build_pdf(draw_text(50, 300, "Invoice") + draw_image(50, 400, 200))
    mail.add_attachment(pdf, "application", "pdf", filename="b.pdf")
    document = read_file("a.eml", bytes(mail))
    assert document.text.startswith("Price ~~30~~ 25")
    assert document.warnings == [
        "In the attachment b.pdf: Images on page 1 were not read. Check them for values."
    ]


@pytest.mark.parametrize(
    ("charset", "data", "expected"),
    [
        ("iso-2022-jp", b"\x1b$B-#F|\x1b(B", "③日"),
        ("shift_jis", "③日".encode("cp932"), "③日"),
        ("iso-8859-1", "€5".encode("cp1252"), "€5"),
    ],
)
def test_mail_charset_includes_vendor_characters(read_file, charset, data, expected):
    subject = f"=?{charset}?Q?{''.join(f'={byte:02X}' for byte in data)}?="
    mail = f"Subject: {subject}\nContent-Type: text/plain; charset={charset}\n\n".encode() + data
    assert read_file("a.eml", mail).text == f"Subject: {expected}\n\n{expected}"


def test_terminal_codes_are_removed(read_file):
    assert read_file("a.log", "\x1b[1;31mERROR\x1b(B\x1b[m disk \x1b[Kfull\n").text == "ERROR disk full\n"
