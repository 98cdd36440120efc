"""Validation, partial validation and dumping of values of Python types."""

import enum
import pickle
import typing
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Generic, Literal, NamedTuple, NotRequired, TypeVar
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    RootModel,
    computed_field,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from langchain_fnextract.schema import as_schema


class Address(TypedDict):
    town: str
    code: str | None
    floor: NotRequired[int]


@dataclass
class Job:
    title: str
    since: date | None
    site: Address | None
    tags: list[str] = field(default_factory=list)


class Person(BaseModel):
    name: str
    age: int | None
    jobs: list[Job] = []
    children: list["Person"] = []


class Cat(BaseModel):
    kind: Literal["cat"]
    cat: int | None


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: int
    owner: str | None


def validate_value(source, value):
    result, issues = as_schema(source).check(value)
    assert issues == []
    return result


def list_issues(source, value):
    result, issues = as_schema(source).check(value)
    assert result is None
    return [(issue.path, issue.missing) for issue in issues]


def test_nullable_fields_may_be_omitted_at_any_depth():
    value = {"name": "A", "children": [{"name": "B", "jobs": [{"title": "cook", "site": {"town": "Oban"}}]}]}
    job = Job("cook", None, {"town": "Oban", "code": None})
    assert validate_value(Person, value) == Person(
        name="A", age=None, children=[Person(name="B", age=None, jobs=[job])]
    )
    assert "age" not in value


@pytest.mark.parametrize("hint", [Cat | Dog, Annotated[Cat | Dog, Field(discriminator="kind")]])
def test_union_is_filled_and_validated_by_matching_variant(hint):
    pets = [{"kind": "cat"}, {"kind": "dog", "tricks": 2}]
    assert validate_value(list[hint], {"items": pets}) == [
        Cat(kind="cat", cat=None),
        Dog(kind="dog", tricks=2, owner=None),
    ]
    assert list_issues(list[hint], {"items": [{"kind": "cat", "cat": "x"}, {"kind": "dog"}]}) == [
        (("items", 0, "cat"), False),
        (("items", 1, "tricks"), True),
    ]


def test_scalar_union_reports_one_issue():
    def select_size(size: int | Literal["big"]): ...

    (issue,) = as_schema(select_size).check({"size": "x"})[1]
    assert issue.path == ("size",)
    assert "integer" in issue.message
    assert "'big'" in issue.message


def test_non_object_root_is_wrapped():
    assert (as_schema(list[Job]).wrapper, as_schema(Cat | Dog).wrapper, as_schema(Job).wrapper) == (
        "items",
        "value",
        None,
    )
    assert validate_value(Cat | Dog, {"value": {"kind": "cat"}}) == Cat(kind="cat", cat=None)
    assert validate_value(Cat | None, {}) is None
    assert list_issues(list[Job], {}) == [(("items",), True)]
    assert list_issues(list[Job], "x") == [((), False)]
    names = as_schema(RootModel[list[str]])
    assert names.dump_value(names.check({"items": ["a"]})[0]) == {"items": ["a"]}
    assert names.validate_partial({"items": ["a", 1]}).root == ["a"]


def test_undeclared_keys_are_rejected_unless_allowed():
    class Open(BaseModel, extra="allow"):
        name: str

    assert list_issues(Person, {"name": "A", "jobs": [{"titel": "x"}]}) == [
        (("jobs", 0, "titel"), False),
        (("jobs", 0, "title"), True),
    ]
    assert as_schema(Open).dump_value(validate_value(Open, {"name": "A", "more": 1})) == {
        "name": "A",
        "more": 1,
    }


class Aliased(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    first_name: str
    last: str | None = Field(alias="Last Name")
    town: str = Field(validation_alias="city", serialization_alias="place")
    code: str = Field(validation_alias=AliasChoices("zip", "postcode"))
    floor: int = Field(validation_alias=AliasPath("flat", 0))
    secret: str = Field(exclude=True)

    @computed_field
    @property
    def upper_name(self) -> str:
        return self.first_name.upper()


def test_aliases_round_trip():
    schema = as_schema(Aliased)
    value = {"firstName": "a", "Last Name": None, "city": "c", "zip": "z", "floor": 1, "secret": "s"}
    assert list(schema.json_schema["properties"]) == list(value)
    assert schema.dump_value(validate_value(Aliased, value)) == value
    by_name = {"first_name": "a", "last": None, "town": "c", "code": "z", "floor": 1, "secret": "s"}
    assert schema.dump_value(by_name) == value
    assert list_issues(Aliased, {**value, "city": 1}) == [(("city",), False)]


class Size(enum.Enum):
    S = "small"


class Pair(NamedTuple):
    left: int
    right: date


T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    rows: list[T]


class AllTypes(BaseModel):
    model_config = ConfigDict(strict=True)

    size: Size
    day: date
    at: datetime
    hour: time
    span: timedelta
    key: UUID
    fee: Decimal
    pair: Pair
    tags: frozenset[str]
    counts: dict[int, Job]
    pet: Cat | Dog
    page: Page[Job]


def test_strict_model_accepts_json_and_round_trips():
    job = {"title": "t", "since": "2020-01-02", "site": None, "tags": []}
    value = {
        "size": "small",
        "day": "2026-03-09",
        "at": "2026-03-09T10:00:00",
        "hour": "10:30:00",
        "span": "PT1H",
        "key": "12345678-1234-5678-1234-567812345678",
        "fee": 12.5,
        "pair": [1, "2026-03-09"],
        "tags": ["a", "b"],
        "counts": {"1": job},
        "pet": {"kind": "dog", "tricks": 1, "owner": None},
        "page": {"rows": [job]},
    }
    result = validate_value(AllTypes, value)
    assert (result.day, result.pair, result.size) == (date(2026, 3, 9), Pair(1, date(2026, 3, 9)), Size.S)
    assert as_schema(AllTypes).dump_value(result) == value


class Price(BaseModel):
    amount: Decimal


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.decimals(allow_nan=False, allow_infinity=False))
def test_decimals_round_trip_exactly(amount):
    schema = as_schema(Price)
    assert validate_value(Price, schema.mend(schema.dump_value(Price(amount=amount)))).amount == amount


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (int, True),
        (float, False),
        (int, "1.000"),
        (float, "nan"),
        (datetime, 2024),
        (datetime, "2024"),
        (date, 0),
        (time, 9),
        (Decimal, "1,234"),
    ],
)
def test_ambiguous_pydantic_coercions_are_rejected(hint, value):
    def accept_value(x: hint): ...

    assert list_issues(accept_value, as_schema(accept_value).mend({"x": value})) == [(("x",), False)]


def test_before_validator_receives_raw_text():
    def accept_value(x: Annotated[int, BeforeValidator(lambda text: int(text.replace(".", "")))]): ...

    assert validate_value(accept_value, as_schema(accept_value).mend({"x": "1.000"})) == {"x": 1000}


def test_validators_run_once_and_exceptions_get_a_path():
    validated_codes = []

    class Row(BaseModel):
        code: str

        @field_validator("code")
        @classmethod
        def look_up_code(cls, code):
            validated_codes.append(code)
            return {"a": "A"}[code]

    @dataclass
    class Ratio:
        n: int

        def __post_init__(self):
            self.inverse = 1 / self.n

    _, (issue,) = as_schema(list[Row]).check({"items": [{"code": "a"}, {"code": "b"}]})
    assert (issue.path, validated_codes) == (("items", 1, "code"), ["a", "b"])
    assert "KeyError" in issue.message
    assert list_issues(list[Ratio], {"items": [{"n": 1}, {"n": 0}]}) == [(("items", 1), False)]


def test_validator_cannot_mutate_the_input():
    class Mutating(BaseModel):
        a: int

        @model_validator(mode="before")
        @classmethod
        def increment_field(cls, data):
            data["a"] += 1
            return data

    value = {"a": 1}
    assert (validate_value(Mutating, value).a, value) == (2, {"a": 1})


def test_function_with_parallel_lists_gets_its_defaults():
    def save_people(names: list[str], addresses: list[str], source: str = "web"): ...

    assert validate_value(save_people, {"names": ["A"], "addresses": ["B"]}) == {
        "names": ["A"],
        "addresses": ["B"],
        "source": "web",
    }


class Report(BaseModel):
    title: str
    pages: int = 1
    day: date
    author: Annotated[str, AfterValidator(str.title)]
    lead: Person
    staff: list[Person] = Field(min_length=3)

    @model_validator(mode="after")
    def check_title(self):
        assert self.title.strip()
        return self


def test_validate_partial_keeps_valid_fields():
    value = {
        "pages": "many",
        "day": 0,
        "author": "ann lee",
        "lead": {"name": "L", "age": "old"},
        "staff": [{"name": "A"}, {"age": 3}, {"name": "C", "nmae": "x"}],
    }
    schema = as_schema(Report)
    report = schema.validate_partial(value)
    assert isinstance(report, Report)
    assert (report.title, report.pages, report.day, report.author) == (None, None, None, "Ann Lee")
    assert (report.lead.name, report.lead.age) == ("L", None)
    assert report.staff == [Person(name="A", age=None)]
    assert schema.dump_value(report)["staff"] == [{"name": "A", "age": None, "jobs": [], "children": []}]


@pytest.mark.parametrize("value", [None, {}, [], "x", {"items": 3}, {"jobs": 3}])
def test_validate_partial_returns_empty_value_for_invalid_input(value):
    assert as_schema(Person).validate_partial(value) == Person.model_construct(
        name=None, age=None, jobs=[], children=[]
    )
    assert as_schema(Job).validate_partial(value) == Job(None, None, None)
    assert as_schema(Address).validate_partial(value) == {"town": None, "code": None}
    assert as_schema(list[Job]).validate_partial(value) == []


def test_validate_partial_skips_failing_post_init():
    @dataclass
    class Name:
        first: str
        last: str

        def __post_init__(self):
            self.last = self.last.upper()

    assert vars(as_schema(Name).validate_partial({"first": "a"})) == {"first": "a", "last": None}


def test_excessive_nesting_is_reported_as_an_issue():
    value = {"name": "a"}
    for _ in range(3000):
        value = {"name": "a", "children": [value]}
    schema = as_schema(Person)
    assert [issue.message for issue in schema.check(schema.mend(value))[1]] == [
        "The value is nested too deeply"
    ]
    assert isinstance(schema.validate_partial(value), Person)


def test_dump_value_accepts_dicts_and_instances():
    job = {"title": "t", "since": date(2020, 1, 2)}
    assert as_schema(list[Job]).dump_value([job]) == {"items": [{"title": "t", "since": "2020-01-02"}]}
    assert as_schema(list[Job]).dump_value({"items": []}) == {"items": []}
    assert (
        as_schema(Person).dump_value({"name": "A", "jobs": [Job("t", None, None)]})["jobs"][0]["title"] == "t"
    )


def test_schema_can_be_pickled_after_use():
    for source in (Person, {"properties": {"name": {"type": "string"}}}):
        schema = as_schema(source)
        expected = schema.check({"name": "A"})
        assert pickle.loads(pickle.dumps(schema)).check({"name": "A"}) == expected


class Directory(typing.TypedDict, total=False):
    name: typing.Required[str]
    size: int
    children: list["Directory"]


def test_nested_standard_library_typed_dict_is_supported():
    @dataclass
    class Disk:
        root: Directory

    assert validate_value(Disk, {"root": {"name": "a", "children": [{"name": "b"}]}}).root["children"] == [
        {"name": "b"}
    ]
    assert list_issues(Disk, {"root": {"size": 1}}) == [(("root", "name"), True)]


def test_an_iterable_is_validated_before_the_call():
    def sum_numbers(numbers: typing.Iterable[int]): ...

    assert list_issues(sum_numbers, {"numbers": [1, "x"]}) == [(("numbers", 1), False)]
