"""The schemas and values that the provider tests share."""

from enum import IntEnum
from typing import Literal

from pydantic import BaseModel, Field


class Person(BaseModel):
    name: str
    age: int | None = None


class People(BaseModel):
    people: list[Person]


class Priority(IntEnum):
    LOW = 17
    HIGH = 23


class Cat(BaseModel):
    kind: Literal["feline"]
    life_count: int = Field(le=987)


class Dog(BaseModel):
    kind: Literal["canine"]
    breed: str


class Household(BaseModel):
    pets: list[Cat | Dog]
    favorite: Cat | Dog | None
    priority: Priority
    weights: dict[str, float]


TEXT = "Ana is 31."
ANA = {"people": [{"name": "Ana", "age": 31}]}
EXAMPLES = [("Joost is 3.", {"people": [{"name": "Joost", "age": 3}]}), ("It rained.", {"people": []})]
HOUSEHOLD = {
    "pets": [{"kind": "canine", "breed": "pug"}],
    "favorite": None,
    "priority": 23,
    "weights": {"pug": 8.5},
}
