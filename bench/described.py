"""Extraction as most people ask for it: a class with descriptions, and a bare prompt."""

from functools import partial
from typing import Literal

from pydantic import BaseModel, Field

from bench.client import chat
from bench.data import Data
from bench.jobs import FIELDS, Task, json_in

_ROWS = 24
_Food = Literal["Chinese", "English", "Fast food", "French", "Indian", "Italian", "Japanese"]
_Price = Literal["cheap", "moderate", "high", "less than £20", "£20-25", "more than £30"]
_Rating = Literal["low", "average", "high", "1 out of 5", "3 out of 5", "5 out of 5"]


class Venue(BaseModel):
    """What a text says about a place to eat. A fact that it does not give is null."""

    name: str = Field(description="The name of the place that the text is about")
    kind: Literal["coffee shop", "pub", "restaurant"] | None = Field(description="Its type")
    food: _Food | None = Field(description="The cuisine that it serves")
    price: _Price | None = Field(description="Its price range")
    rating: _Rating | None = Field(description="How its customers rate it")
    area: Literal["city centre", "riverside"] | None = Field(description="The part of town")
    family_friendly: Literal["yes", "no"] | None = Field(description="Whether children are welcome")
    near: str | None = Field(description="The name of another place that it is close to")


def venues(data: Data, *, shown: bool) -> list[Task]:
    named = {"name": "Venue", "schema": Venue.model_json_schema()}
    fields = {"response_format": {"type": "json_schema", "json_schema": named}, "max_tokens": 160}
    return [
        Task(chat(text, "Extract the data", show_schema=shown, **fields), partial(_score, facts))
        for text, facts in data.restaurants()[: data.rows or _ROWS]
    ]


def _score(facts: dict[str, str], text: str) -> float:
    found = json_in(text)
    right = [
        key in found and (found[key] or "").lower() == facts.get(label, "").lower()
        for key, label in zip(Venue.model_fields, FIELDS, strict=True)
    ]
    return sum(right) / len(right)
