"""Read the XML parts of an Office Open XML or OpenDocument package, whatever their namespaces."""

import io
import posixpath
import zipfile
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring

from ...errors import DocumentError


def build_password_error(name: str) -> DocumentError:
    return DocumentError(f"{name} is password-protected. Save a copy without a password.")


class Relationship(NamedTuple):
    """`type` is the last segment of the relationship's type, such as "header"."""

    type: str
    part_name: str


class Package:
    """The parts of `archive`. Part names are lowercase, because Office ignores their case."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.members = {_normalize_name(member.filename): member for member in archive.infolist()}

    def read_part(self, part_name: str) -> bytes:
        """Return the content of an XML part."""
        data = self._archive.read(self.members[part_name])
        if b"<!ENTITY" in data.replace(b"\0", b""):  # they could expand past the size limits
            raise ValueError(f"{part_name} declares XML entities")
        return data

    def build_archive(self, replacements: dict[str, bytes]) -> bytes:
        """Return a copy of the package, with the content in `replacements` for those part names."""
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for part_name, member in self.members.items():
                archive.writestr(member.filename, replacements.get(part_name) or self._archive.read(member))
        return file.getvalue()

    def parse_part(self, part_name: str | None) -> Element:
        """Return the part's root, with no namespaces in the tags. For None, return an empty element."""
        return Element("") if part_name is None else strip_namespaces(fromstring(self.read_part(part_name)))

    def read_relationships(self, part_name: str) -> dict[str, Relationship]:
        """Return the relationships by id, except those to bookmarks, URLs and missing parts."""
        directory, file_name = posixpath.split(part_name)
        index_name = posixpath.join(directory, "_rels", f"{file_name}.rels")
        relationships = {}
        for element in self.parse_part(index_name) if index_name in self.members else ():
            target = _normalize_name(posixpath.join(directory, element.get("Target", "").replace("\\", "/")))
            if target in self.members:
                link_type = element.get("Type", "").rpartition("/")[2]
                relationships[element.get("Id", "")] = Relationship(link_type, target)
        return relationships

    def list_related_parts(self, part_name: str, *types: str) -> list[str]:
        return [link.part_name for link in self.read_relationships(part_name).values() if link.type in types]

    def parse_related_part(self, part_name: str, link_type: str) -> Element:
        """Return the root of the first related part of `link_type`, or an empty element."""
        return self.parse_part(next(iter(self.list_related_parts(part_name, link_type)), None))

    def find_main_part(self) -> str:
        for part_name in self.list_related_parts("", "officeDocument"):
            return part_name
        raise ValueError("the package has no main part")


def _normalize_name(name: str) -> str:
    return posixpath.normpath(unquote(name).replace("\\", "/")).lstrip("/").lower()


@lru_cache(maxsize=1024)
def get_local_name(name: str) -> str:
    return name.rpartition("}")[2]


def strip_namespaces(root: Element) -> Element:
    for element in root.iter():
        element.tag = get_local_name(element.tag)
    return root


def get_attribute(element: Element, name: str, default: str = "") -> str:
    """Return the attribute with the local name `name`, in any namespace."""
    for key, value in element.items():
        if get_local_name(key) == name:
            return value
    return default


def find_value(parent: Element, path: str) -> str | None:
    """Return the `val` attribute of the element at `path`, "" if it has none, or None if it is absent."""
    element = parent.find(path)
    return None if element is None else get_attribute(element, "val")


def is_enabled(value: str | None) -> bool:
    """Return whether an on/off property is on. One that is present without a value is."""
    return value not in (None, "0", "false", "off")
