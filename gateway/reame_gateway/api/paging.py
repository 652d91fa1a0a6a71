"""Lists that come a page at a time, in OpenAI's way: `order`, `limit`, and `after` an id."""

import operator
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from reame.errors import bad_request
from reame_gateway.message_json import Json


class Paging(Struct):
    after: str | None = None
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 20
    order: Literal["asc", "desc"] = "desc"

    @classmethod
    def of(cls, query: Mapping[str, str]) -> "Paging":
        try:
            return msgspec.convert(dict(query), cls, strict=False)
        except msgspec.ValidationError as error:
            raise bad_request(f"Invalid query: {error}") from None

    def choose(self, ids: Iterable[str]) -> tuple[list[str], bool]:
        """The page's ids, and whether there are more. `after` may have been deleted meanwhile."""
        descending = self.order == "desc"
        ordered = sorted(ids, key=_rank, reverse=descending)
        if self.after:
            follows = operator.lt if descending else operator.gt
            ordered = [each for each in ordered if follows(_rank(each), _rank(self.after))]
        return ordered[: self.limit], len(ordered) > self.limit


def page(data: list[Json], has_more: bool) -> Json:
    first_id, last_id = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    ends = {"first_id": first_id, "last_id": last_id}
    return {"object": "list", "data": data, **ends, "has_more": has_more}


def _rank(name: str) -> str:
    """The ids that Reame lists are in order of age by their last part."""
    return name.rpartition("_")[2]
