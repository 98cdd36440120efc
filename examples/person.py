from typing import Annotated

from pydantic import BaseModel

from langchain_fnextract import Verbatim


class Person(BaseModel):
    name: Annotated[str, Verbatim]
    address: Annotated[str, Verbatim] | None
