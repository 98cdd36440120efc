"""Schemas and a scripted model that makes no errors, shared by the extraction tests."""

import re
from typing import Annotated

from pydantic import BaseModel

from langchain_fnextract import Verbatim
from tests.server import calls


class Person(BaseModel):
    name: Annotated[str, Verbatim]
    age: int | None = None
    town: str | None


class People(BaseModel):
    """The people in the text."""

    people: list[Person]


def people(*rows):
    keys = ("name", "age", "town")
    return {
        "people": [
            {key: value for key, value in zip(keys, row, strict=False) if value is not None} for row in rows
        ]
    }


def rows_of(result):
    return [(person.name, person.age, person.town) for person in result.data.people]


def census(count):
    """Return a text with a sentence for each person, and its rows."""
    rows = [
        (f"Name{index:04}", 20 + index % 7, ["Oban", "Vigo", "Bari"][index % 3]) for index in range(count)
    ]
    return " ".join(f"{name} is {age} and lives in {town}." for name, age, town in rows), rows


def read_census(request, **options):
    matches = re.findall(r"(Name\d{4}) is (\d+) and lives in (\w+)\.", request.text)
    return calls(("People", people(*((name, int(age), town) for name, age, town in matches))), **options)
