"""A pattern for each `format` of a string. Each allows only what the strictest readers take, and
bounds the runs of digits at which a small model would not stop."""

_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_DATE = (
    f"(?:{_YEAR}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])"
    "|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    f"|(?:[0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
)
_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_CLOCK = rf"{_MINUTE}:[0-5][0-9](?:\.[0-9]{{1,9}})?"
_TIME = f"{_CLOCK}(?:Z|[+-]{_MINUTE})"
_N = "[0-9]{1,6}"
_HOURS = f"T(?:{_N}H(?:{_N}M(?:{_N}S)?)?|{_N}M(?:{_N}S)?|{_N}S)"
_DAYS = f"(?:{_N}Y(?:{_N}M(?:{_N}D)?)?|{_N}M(?:{_N}D)?|{_N}D)"

_BYTE = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = rf"{_BYTE}(?:\.{_BYTE}){{3}}"
_HEX = "[0-9a-fA-F]"
_LABEL_REST = "(?:-{0,2}[a-zA-Z0-9]){0,62}"
_LABEL = f"[a-zA-Z0-9]{_LABEL_REST}"
_DOMAIN = rf"(?:{_LABEL}\.){{1,8}}[a-zA-Z]{{2,24}}"
_MAILBOX_LETTER = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]"
_EMAIL = rf"{_MAILBOX_LETTER}(?:\.?{_MAILBOX_LETTER}){{0,55}}@{_DOMAIN}"
_HOST = rf"(?:{_LABEL}\.){{0,8}}[a-zA-Z]{_LABEL_REST}"
_PORT = "(?:[1-5]?[0-9]{1,4}|6[0-4][0-9]{3})"
_URI_CHARACTER = f"(?:[a-zA-Z0-9._~!$&'()*+,;=:@-]|%{_HEX}{{2}})"
_PATH = f"(?:/{_URI_CHARACTER}*)*"
_QUERY = rf"(?:\?(?:{_URI_CHARACTER}|[/?])*)?(?:#(?:{_URI_CHARACTER}|[/?])*)?"


def _groups(least: int, most: int) -> str:
    group = f"{_HEX}{{1,4}}"
    return f"(?:{group}(?::{group}){{{max(least - 1, 0)},{most - 1}}}){'' if least else '?'}"


_SHORTENED = [f"{_groups(before, before)}::{_groups(0, 7 - before)}" for before in range(1, 7)]
_IPV6 = f"(?:{_groups(8, 8)}|::{_groups(0, 7)}|{'|'.join(_SHORTENED)})"
_USER = f"(?:(?:[a-zA-Z0-9._~:-]|%{_HEX}{{2}})+@)?"
_AUTHORITY = rf"//{_USER}(?:{_HOST}|{_IPV4}|\[{_IPV6}\])(?::{_PORT})?"
_SCHEME = "[a-zA-Z][a-zA-Z0-9+.-]{0,30}"
_URI = f"{_SCHEME}:(?:{_AUTHORITY}|(?://)?/{_URI_CHARACTER}+|{_URI_CHARACTER}+){_PATH}{_QUERY}"
_URI_REFERENCE = f"{_URI}|[a-zA-Z0-9._~-]*(?:/{_URI_CHARACTER}+)*/?{_QUERY}"
_IPV4_BITS, _IPV6_BITS = "(?:3[0-2]|[12]?[0-9])", "(?:12[0-8]|1[01][0-9]|[1-9]?[0-9])"
_POINTER = "(?:/(?:[^/~]|~[01])*)*"


def _uuid(version: str, variant: str = "[89abAB]") -> str:
    return f"{_HEX}{{8}}-{_HEX}{{4}}-{version}{_HEX}{{3}}-{variant}{_HEX}{{3}}-{_HEX}{{12}}"


def _base64(letter: str) -> str:
    return f"(?:{letter}{{4}})*(?:{letter}{{2}}==|{letter}{{3}}=)?"


PATTERNS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "duration": f"P(?:{_DAYS}(?:{_HOURS})?|{_HOURS}|{_N}W)",
    **dict.fromkeys(("email", "idn-email"), _EMAIL),
    "name-email": f"[a-zA-Z]+(?: [a-zA-Z]+)* <{_EMAIL}>",
    **dict.fromkeys(("hostname", "idn-hostname"), _HOST),
    "ipv4": _IPV4,
    "ipv6": _IPV6,
    "ipvanyaddress": f"{_IPV4}|{_IPV6}",
    "ipv4interface": f"{_IPV4}/{_IPV4_BITS}",
    "ipv6interface": f"{_IPV6}/{_IPV6_BITS}",
    "ipvanyinterface": f"{_IPV4}/{_IPV4_BITS}|{_IPV6}/{_IPV6_BITS}",
    **dict.fromkeys(("uri", "iri", "url", "multi-host-uri"), _URI),
    **dict.fromkeys(("uri-reference", "iri-reference"), _URI_REFERENCE),
    "json-pointer": _POINTER,
    "relative-json-pointer": f"(?:0|[1-9][0-9]{{0,5}})(?:#|{_POINTER})",
    **dict.fromkeys(("uuid", "guid"), _uuid(_HEX, _HEX)),
    **{f"uuid{version}": _uuid(str(version)) for version in range(1, 9)},
    **dict.fromkeys(("base64", "byte"), _base64("[A-Za-z0-9+/]")),
    "base64url": _base64("[A-Za-z0-9_-]"),
}
# For where the schema's own pattern rules a time zone out, as zod's does.
LOCAL_PATTERNS = {"time": f"{_MINUTE}|{_CLOCK}", "date-time": f"{_DATE}T(?:{_MINUTE}|{_CLOCK})"}
# Any text has these formats, as far as can be told without the client's machine.
FREE_TEXT = {"binary", "password", "path", "file-path", "directory-path"}
