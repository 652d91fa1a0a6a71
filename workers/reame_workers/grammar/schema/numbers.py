"""The rule for a number. Its digits are counted, since a small model may never stop at them."""

import math
import sys
from fractions import Fraction

from reame_workers.grammar.schema.branch import Branch
from reame_workers.grammar.schema.context import Context
from reame_workers.grammar.schema.lark import Rule, is_usable, json_leaf, json_text, regex

# Enough for any 64-bit integer, and for what a double holds of a fraction.
WHOLE_DIGITS, DECIMALS = 20, 15
_SCIENTIFIC = rf"[1-9](\.[0-9]{{1,{DECIMALS}}})?[eE][+-]?[0-9]{{1,2}}"
_SCIENTIFIC_LEAST, _SCIENTIFIC_MOST = Fraction(1, 10**99), Fraction(10**100)
_UNBOUNDED = Fraction(10**400)
# llguidance reads bounds as doubles, which hold every integer up to here.
_LARGEST_MULTIPLE = 10**15


def number_rule(context: Context, branch: Branch, *, whole: bool) -> Rule:
    low, high = _limit(branch, "minimum", 1, whole), _limit(branch, "maximum", -1, whole)
    if whole:
        low, high = Fraction(math.ceil(low)), Fraction(math.floor(high))
    if low > high:
        return context.impossible("no number is within its bounds", branch)
    if factors := branch.values("multipleOf", int | float):
        if is_usable(leaf := _multiples(factors, low, high, whole)):
            return context.rules.leaf(leaf)
        context.loosen("multipleOf", branch)
    signed = _unsigned(low, high, whole)
    if low < 0:
        signed += [f"-{each}" for each in _unsigned(-high, -low, whole)]
    if not signed:  # Every number in the range has too many digits.
        nearest = min(low, high, key=abs)
        return context.rules.leaf(json_text(int(nearest) if whole else float(nearest)))
    return context.rules.leaf(regex("|".join(signed)))


def _limit(branch: Branch, keyword: str, inwards: int, whole: bool) -> Fraction:
    """The last valid number on one side."""
    exclusive = f"exclusive{keyword.title()}"
    limits = [_exact(each) for each in branch.values(keyword, int | float)]
    excluded = [it for it in branch.values(exclusive, int | float) if not isinstance(it, bool)]
    # Draft 4 has a flag beside the ordinary bound.
    excluded += [it[keyword] for it in branch.parts if it.get(exclusive) is True and keyword in it]
    for bound in excluded:
        if whole or abs(bound) > sys.float_info.max:
            limits.append(_exact(bound) + inwards / _UNBOUNDED)
        else:  # The client will read the number as a double.
            limits.append(_exact(math.nextafter(bound, inwards * math.inf)))
    return max([-inwards * _UNBOUNDED, *limits], key=lambda limit: inwards * limit)


def _exact(number: float) -> Fraction:
    """As the schema's author wrote it."""
    if number in (math.inf, -math.inf):
        return _UNBOUNDED if number > 0 else -_UNBOUNDED
    return Fraction(str(number)) if isinstance(number, float) else Fraction(number)


def _multiples(factors: list[float], low: Fraction, high: Fraction, whole: bool) -> str:
    schema = {
        "type": "integer" if whole else "number",
        "minimum": _rounded(max(low, Fraction(-_LARGEST_MULTIPLE)), 1),
        "maximum": _rounded(min(high, Fraction(_LARGEST_MULTIPLE)), -1),
        "allOf": [{"multipleOf": factor} for factor in factors],
    }
    return json_leaf(schema)


def _rounded(limit: Fraction, inwards: int) -> float:
    """To few enough decimals that llguidance does not meet an exponent."""
    return inwards * math.ceil(inwards * limit * 10**9) / 10**9


def _unsigned(low: Fraction, high: Fraction, whole: bool) -> list[str]:
    """Patterns for the numbers in the range that are not negative."""
    decimals = 0 if whole else DECIMALS
    first = math.ceil(max(low, Fraction(0)) * 10**decimals)
    last = math.floor(high * 10**decimals)
    patterns = []
    for digits in range(1, WHOLE_DIGITS + 1):
        width = digits + decimals
        start = max(first, 10 ** (width - 1) if digits > 1 else 0)
        end = min(last, 10**width - 1)
        if start <= end:
            patterns.append(_between(f"{start:0{width}}", f"{end:0{width}}", decimals))
    if not whole and low <= _SCIENTIFIC_LEAST and high >= _SCIENTIFIC_MOST:
        patterns.append(_SCIENTIFIC)
    return patterns


def _between(low: str, high: str, decimals: int) -> str:
    """A pattern for the digits from `low` to `high`, which are equally long. The last `decimals`
    of them follow a point, and may be left out where they are all zeros."""
    length, may_end = len(low), not low.strip("0")
    if may_end and not high.strip("9"):
        return _any_digits(length, decimals)
    rest = length - 1
    zeros, nines = "0" * rest, "9" * rest
    first, last = int(low[0]), int(high[0])
    if first == last:
        options = [f"{first}{_between(low[1:], high[1:], decimals)}"]
    else:
        options = []
        if low[1:] != zeros:
            options.append(f"{first}{_between(low[1:], nines, decimals)}")
            first += 1
        if high[1:] != nines:
            options.append(f"{last}{_between(zeros, high[1:], decimals)}")
            last -= 1
        if first <= last:
            options.append(f"[{first}-{last}]{_any_digits(rest, decimals)}")
    point = r"\." if length == decimals else ""
    return f"({point}({'|'.join(options)})){'?' if may_end and length <= decimals else ''}"


def _any_digits(length: int, decimals: int) -> str:
    if length < decimals:
        return f"[0-9]{{0,{length}}}"
    fraction = rf"(\.[0-9]{{1,{decimals}}})?" if decimals else ""
    return f"[0-9]{{{length - decimals}}}{fraction}"
