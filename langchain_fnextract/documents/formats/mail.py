"""Parse EML and Outlook MSG messages, with their attachments."""

import email
import email.errors
import email.header
import email.policy
import mimetypes
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ...errors import DocumentError, FnExtractError, import_extra
from .. import limits
from ..document import Document, Unread, join_documents
from ..omissions import format_warnings
from ..text import decode_charset, decode_text
from .html import parse_html

_HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
# Markup whose meaning the plain text alternative loses.
_SIGNIFICANT_MARKUP = re.compile(rb"<(?:table|sup|sub|s|del|strike)[\s>]|line-through", re.IGNORECASE)
_UNDECODED_HEADER = re.compile(r"[\ufffd\x80-\x9f]|=\?[\w-]+\?[BbQq]\?")
_RECIPIENT_HEADERS = {2: "Cc", 3: "Bcc"}
_RECIPIENT_TYPE_PROPERTY = 0x0C15
_COMPRESSED_RTF_PROPERTY = 0x1009
_DISPLAY_NAME_PROPERTY = 0x3001
_CONTENT_ID_PROPERTY = 0x3712
_MAX_LOGO_BYTES = 20_000


@dataclass
class MailParser:
    """Parses the file `name`. `parse_attachment` takes an attachment's bytes and file name."""

    name: str
    parse_attachment: Callable[[bytes, str], Document]
    budget: limits.ExpansionBudget

    def parse_mail(self, data: bytes) -> Document:
        data = data.removeprefix(b"\xef\xbb\xbf").lstrip()
        message = email.message_from_bytes(data, policy=email.policy.default)
        return join_documents(self._parse_message(message, depth=0), "\n\n")

    def parse_outlook_message(self, data: bytes) -> Document:
        message = import_extra("oxmsg", "documents").Message.load(data)
        values = {"From": message.sender, "Date": message.sent_date, "Subject": message.subject}
        for recipient in message.recipients:
            header = _RECIPIENT_HEADERS.get(
                recipient.properties.int_prop_value(_RECIPIENT_TYPE_PROPERTY), "To"
            )
            address = f"{recipient.name} <{recipient.email_address}>".removesuffix("<>").strip()
            values[header] = f"{values[header]}, {address}" if header in values else address
        headers = Document("\n".join(f"{name}: {values[name]}" for name in _HEADERS if values.get(name)))
        attachments = filter(None, map(self._parse_outlook_attachment, message.attachments))
        return join_documents([headers, self._parse_outlook_body(message), *attachments], "\n\n")

    def _parse_outlook_body(self, message: Any) -> Document:
        markup, text = message.html_body, (message.body or "").replace("\r\n", "\n").strip()
        if markup and (not text or _SIGNIFICANT_MARKUP.search(markup.encode())):
            return parse_html(markup, self.budget)
        if not text and message.properties.binary_prop_value(_COMPRESSED_RTF_PROPERTY):
            return Document("", [Unread(f"{self.name} has its body only as compressed RTF. Save it as EML.")])
        return Document(text)

    def _parse_outlook_attachment(self, attachment: Any) -> Document | None:
        """Return the attachment, or None for an inline logo."""
        data, properties = attachment.file_bytes, attachment.properties
        filename = attachment.file_name or properties.str_prop_value(_DISPLAY_NAME_PROPERTY) or "unnamed"
        if data is None:
            return self._report_attachment(
                filename, f"{filename} is an Outlook item or a link. Save it as a file."
            )
        if _is_logo(attachment.mime_type, properties.str_prop_value(_CONTENT_ID_PROPERTY), data):
            return None
        return self._parse_named_file(filename, data)

    def _parse_message(self, message: Any, depth: int) -> Iterator[Document]:
        if depth > limits.MAX_ATTACHMENT_DEPTH:
            raise DocumentError(
                f"{self.name} nests messages {depth} deep, and the limit is {limits.MAX_ATTACHMENT_DEPTH}. "
                "Save the inner message as a file."
            )
        lines = [f"{header}: {value}" for header in _HEADERS for value in _read_header(message, header)]
        if lines:
            yield Document("\n".join(lines))
        yield from self._parse_part(message, depth)

    def _parse_part(self, part: Any, depth: int) -> Iterator[Document]:
        content_type = part.get_content_type()
        if not part.is_multipart():
            if data := _decode_payload(part):
                yield self._parse_payload(part, data)
            return
        children = part.get_payload()
        for child in _select_alternative(children) if content_type == "multipart/alternative" else children:
            if content_type.startswith("message/"):
                yield from self._parse_message(child, depth + 1)
            else:
                yield from self._parse_part(child, depth)

    def _parse_payload(self, part: Any, data: bytes) -> Document:
        content_type, filename = part.get_content_type(), part.get_filename()
        if content_type in ("text/plain", "text/html") and not filename:
            try:
                text = decode_charset(data, part.get_content_charset("ascii")).replace("\r\n", "\n")
            except (LookupError, UnicodeError):  # the declared character set is missing or wrong
                text = decode_text(data, self.name)
            if content_type == "text/html":
                return parse_html(text, self.budget)
            return Document(text.strip(), warnings=format_warnings((), text))
        filename = filename or "unnamed" + (mimetypes.guess_extension(content_type) or "")
        return self._parse_named_file(filename, data)

    def _report_attachment(self, filename: str, reason: str) -> Document:
        title = f"Attachment: {filename}"
        return Document(
            title, [Unread(f"An attachment of {self.name} was not read. {reason}", 0, len(title))]
        )

    def _parse_named_file(self, filename: str, data: bytes) -> Document:
        try:
            attachment = self.parse_attachment(data, filename)
        except FnExtractError as error:
            return self._report_attachment(filename, str(error))
        title = f"Attachment: {filename}"
        warnings = [f"In the attachment {filename}: {warning}" for warning in attachment.warnings]
        return join_documents([Document(title, warnings=warnings), replace(attachment, warnings=[])], "\n\n")


def _read_header(message: Any, header: str) -> Iterator[str]:
    """Yield the header's values. One that its declared charset can't decode is tried in the superset."""
    raw_values = [value for name, value in message.raw_items() if name.lower() == header.lower()]
    for value, raw_value in zip(message.get_all(header, ()), raw_values, strict=True):
        text = str(value)
        if _UNDECODED_HEADER.search(text):
            with suppress(LookupError, UnicodeError, email.errors.HeaderParseError):
                segments = email.header.decode_header(raw_value)
                text = "".join(
                    decode_charset(data, charset or "ascii") if isinstance(data, bytes) else data
                    for data, charset in segments
                )
        yield text


def _is_logo(content_type: str, content_id: str | None, data: bytes) -> bool:
    return content_type.startswith("image/") and bool(content_id) and len(data) < _MAX_LOGO_BYTES


def _decode_payload(part: Any) -> bytes | None:
    """Return the part's bytes, or None if it is blank, an inline logo or a cryptographic signature."""
    if encoding := part["Content-Transfer-Encoding"]:  # with trailing whitespace, base64 is left undecoded
        part.replace_header("Content-Transfer-Encoding", encoding.strip())
    data, content_type = part.get_payload(decode=True) or b"", part.get_content_type()
    is_logo = _is_logo(content_type, part["Content-ID"], data)
    return None if is_logo or content_type.endswith("-signature") or not data.strip() else data


def _select_alternative(parts: list[Any]) -> list[Any]:
    """Return the plain text part, unless the rich one has significant markup or far more content.

    Parts of other types, such as calendar entries, are always kept.
    """
    plain_parts, rich_parts, other_parts = [], [], []
    for part in parts:
        if part.get_content_type() == "text/plain":
            plain_parts.append(part)
        elif part.is_multipart() or part.get_content_type() == "text/html":
            rich_parts.append(part)
        else:
            other_parts.append(part)
    if plain_parts and rich_parts and _is_equivalent(plain_parts[0], rich_parts[-1]):
        rich_parts = []
    return (rich_parts[-1:] or plain_parts[:1]) + other_parts


def _is_equivalent(plain_part: Any, rich_part: Any) -> bool:
    if rich_part.is_multipart():
        return False
    text, markup = plain_part.get_payload(decode=True), rich_part.get_payload(decode=True)
    return 4 * len(text) > len(markup) and not _SIGNIFICANT_MARKUP.search(markup)
