"""The bounds of the fields that every dialect has, and the refusal of those that Reame lacks."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct

from reame.errors import RequestError, bad_request

MAX_MESSAGES = 4096
MAX_INPUTS = 2048
UNSUPPORTED = "unsupported_parameter"

Name = Annotated[str, Meta(max_length=256)]
Temperature = Annotated[float, Meta(ge=0, le=2)]
Share = Annotated[float, Meta(ge=0, le=1)]
# 0 and -1 both mean "off", as in other servers.
TopK = Annotated[int, Meta(ge=-1, le=2**31 - 1)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]
RepetitionPenalty = Annotated[float, Meta(ge=0.01, le=100)]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Count = Annotated[int, Meta(ge=1, le=2**63 - 1)]
Likeliest = Annotated[int, Meta(ge=0, le=20)]
Stop = Annotated[str, Meta(max_length=1024)]
Stops = Annotated[list[Stop], Meta(max_length=64)]
Metadata = Annotated[dict[Name, Annotated[str, Meta(max_length=512)]], Meta(max_length=16)]


class ModelFields(Struct, kw_only=True):
    model: Name | None = None
    cache_salt: Name | None = None


class ContentPart(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None


def text_of(content: str | Iterable[ContentPart] | None, param: str, separator: str = "\n") -> str:
    if content is None or isinstance(content, str):
        return content or ""
    texts = []
    for part in content:
        if (text := part.refusal if part.type == "refusal" else part.text) is None:
            raise not_text(part.type, param)
        texts.append(text)
    return separator.join(texts)


def not_text(kind: str, param: str) -> RequestError:
    message = (
        f"Reame's models read text only, and `{param}` has a part of type {kind[:40]!r} "
        "with no text."
    )
    return bad_request(message, param)


def refuse(where: str = "", **asked: object) -> None:
    """Raises for the first field whose value is true."""
    for name, wanted in asked.items():
        if wanted:
            raise bad_request(f"Reame does not support `{name}`{where}.", name, UNSUPPORTED)
