"""Finds each title, marked or only implied by the layout, and what stands under it."""

import itertools
import re
from dataclasses import dataclass, field

from reame_gateway.concierge.stenografo import shapes
from reame_gateway.concierge.stenografo.blocks import CARD, TERM, Block, Cell, Group, Line, Table

_PRICE_AND_CENTS = re.compile(r"\W ?\d+ \d\d")


@dataclass
class Section:
    title: str
    rank: int  # 0 for one that stands apart from the titles around it.
    items: list["Item"] = field(default_factory=list)


Item = Line | Table | Section


def outline(blocks: list[Block]) -> list[Item]:
    return _nested(_items(blocks, may_be_card=False))


def _items(blocks: list[Block], *, may_be_card: bool) -> list[Item]:
    """Groups become sections, unless their title also heads what follows them."""
    blocks = _with_implied_titles(_with_marked_titles(_with_grids(blocks)), may_be_card)
    items: list[Item] = []
    for at, block in enumerate(blocks):
        if not isinstance(block, Group):
            items.append(block)
            continue
        above = items[-1].rank if items and isinstance(items[-1], Line) else 0
        repeats = list(map(_look, blocks[max(0, at - 1) : at + 2])).count(_look(block)) > 1
        is_body = above and not repeats and len(block.blocks) > 2  # Of the title above it.
        named = _name_first(block.blocks) if repeats else block.blocks
        inner = _items(named, may_be_card=block.kind != "list" and not is_body)
        ranks = [each.rank for each in inner if isinstance(each, Line)]
        # A title and a subtitle. One that is no heading counts only at the top of its group.
        is_header = (
            0 < len(ranks) == len(inner) <= 3 and ranks[0] and (ranks[0] < TERM or not items)
        )
        if not (is_header and block is not blocks[-1] and block.kind == "open" and not repeats):
            inner = [Section("", 0, _nested(inner))] if block.kind == "apart" else _nested(inner)
        cards = [each for each in inner if isinstance(each, Section) and each.rank]
        if len(cards) > 1 and min(card.rank for card in cards) > 1:
            for card in cards:  # They are under the title above, whatever size their own has.
                card.rank = max(card.rank, above + 1)
        items += inner
    return items


def _look(block: Block) -> object:
    return (block.style, *map(type, block.blocks[:1])) if isinstance(block, Group) else None


def _name_first(card: list[Block]) -> list[Block]:
    """A price that floats to the right stands before its name in the markup, or on both sides."""
    price, name = [*map(_text, card[:2]), "", ""][:2]
    if shapes.is_price(price) and not price[0].isalpha() and name[:1].isupper():
        return [card[1], card[0], *(block for block in card[2:] if _text(block) != price)]
    return card


def _nested(items: list[Item]) -> list[Item]:
    path = [Section("", 0)]
    for item in items:
        # A heading ends the reach of the one before it, even from inside a group.
        if not isinstance(item, Table) and item.rank and (type(item) is Line or item.rank < TERM):
            path = [section for section in path if section.rank < item.rank]
        if isinstance(item, Line) and item.rank:
            path.append(Section(item.text, item.rank))
            path[-2].items.append(path[-1])
        else:
            path[-1].items.append(item)
    return path[0].items


def _with_grids(blocks: list[Block]) -> list[Block]:
    """Groups of lines are a table, if one has only names and those after it have their prices."""
    gridded: list[Block] = []
    for prices, run in itertools.groupby(blocks, _final_prices):
        groups = list(run)
        names, rows = _texts(gridded[-1]) if gridded else [], list(map(_texts, groups))
        if prices < 2 or not all(names) or any(map(shapes.is_price, names)):
            gridded += groups
        elif all(len(row) == prices == len(names) for row in rows):  # Each group is a column.
            gridded[-1] = Table([list(map(Cell, row)) for row in zip(names, *rows, strict=True)])
        elif len(names) - prices in (0, 1) and all(any(row[:-prices]) for row in rows):
            header = [Cell(name, is_header=True) for name in ["", *names][-prices - 1 :]]
            body = [[" – ".join(row[:-prices]), *row[-prices:]] for row in rows]
            gridded[-1] = Table([header, *(list(map(Cell, row)) for row in body)])
        else:
            gridded += groups
    return gridded


def _final_prices(block: Block) -> int:
    return len(list(itertools.takewhile(shapes.is_price, reversed(_texts(block)))))


def _texts(block: Block) -> list[str]:
    return list(map(_text, block.blocks)) if isinstance(block, Group) else []


def _with_marked_titles(blocks: list[Block]) -> list[Block]:
    """Corrects the markup where it only chose a size of type, and joins the parts of a title."""
    mended: list[Block] = []
    for block in blocks:
        if isinstance(block, Line) and 0 < block.rank < CARD and not shapes.is_question(block.text):
            is_prose = shapes.width(block.text) > (70 if block.rank > 3 else 120)
            if shapes.is_price(block.text):
                block = block._replace(rank=TERM if block.text[:2].isalpha() else 0)
            elif is_prose or not block.text or (block.rank > 4 and shapes.is_sentence(block.text)):
                block = block._replace(rank=0)
        match mended[-1:], block:
            case [Line(term, _, "dt")], Line(text, rank, "dt"):
                mended[-1] = Line(f"{term}, {text}", rank, "dt")
            case [Line(price, 0)], Line(cents, 0) if _PRICE_AND_CENTS.fullmatch(f"{price} {cents}"):
                mended[-1] = Line(price + cents.translate(shapes.RAISED))
            case [Line(badge, 0, _, False)], Line(text, rank) if not mended[1:] and 0 < rank < TERM:
                if shapes.is_name(badge) and shapes.width(badge) < 40 and badge not in text:
                    mended = [Line(f"{badge} – {text}", rank)]
                elif badge.isdigit() or badge in text:
                    mended = [block]
                else:
                    mended.insert(0 if shapes.is_value(badge) else 1, block)
            case _:
                mended.append(block)
    return mended


def _with_implied_titles(blocks: list[Block], may_be_card: bool) -> list[Block]:
    runs = [list(run) for _, run in itertools.groupby(blocks, lambda block: bool(_text(block)))]
    blocks = [each for run in runs for each in _as_records(run, may_be_card and len(runs) == 1)]
    if may_be_card and _starts_with_name(blocks):
        blocks[0] = Line(_text(blocks[0]), CARD)
    titled: list[Block] = []
    for block in blocks:
        last = titled[-1] if titled and isinstance(titled[-1], Line) else Line("")
        above, is_control = _text(last), last.is_control
        announces = above.endswith((":", "：")) and not is_control
        names = shapes.is_name(above) and not (is_control or above[0].islower())
        if _is_listing(block) and (announces or names):
            titled[-1] = Group([Line(above, CARD), block])
        elif announces or shapes.is_question(above):
            titled[-1:] = [Line(above, CARD + announces), block]
        else:
            titled.append(block)
    return titled


def _as_records(run: list[Block], is_card: bool) -> list[Block]:
    """Where names and values take turns with no markup around each pair, groups them."""
    texts = list(map(_text, run))
    values = [at for at, text in enumerate(texts) if shapes.is_value(text)]
    gaps = [range(a + 1, b) for a, b in itertools.pairwise([-1, *values]) if b > a + 1]
    if not gaps or not values[0] or shapes.are_described(texts):
        return run
    # A description stands either between a name and its value, or after the value.
    ends_with_value = values[-1] == len(run) - 1
    reach = len(run) if ends_with_value and len(gaps[0]) > 1 else min(map(len, gaps))
    names = ([at for at in gap[-reach:] if shapes.is_name(texts[at])] for gap in gaps)
    starts = [found[0] for found in names if found]
    if len(starts) < (1 if is_card and shapes.has_price(texts[values[0]]) else 2):
        return run
    if len(gaps) == 1:
        return [*run[: starts[0]], Line(texts[starts[0]], CARD), *run[starts[0] + 1 :]]
    end = values[-1] + len(gaps[-1])  # The last has no more lines than the one before.
    bounds = itertools.pairwise([*starts, end])
    records = [Group([Line(texts[start], CARD), *run[start + 1 : stop]]) for start, stop in bounds]
    return [*run[: starts[0]], *records, *run[end:]]


def _starts_with_name(blocks: list[Block]) -> bool:
    """Whether the first line is a name that looks unlike what follows, or is one of a pair."""
    match blocks:
        case [Line(text, 0, style, False), second, *rest] if shapes.is_name(text):
            is_pair = not rest and " " not in style and style != "br"
            return not isinstance(second, Line) or is_pair or style != second.style
    return False


def _is_listing(block: Block) -> bool:
    if isinstance(block, Group):
        return block.kind == "list" or list(map(type, block.blocks)) == [Table]
    return isinstance(block, Table)


def _text(block: Block) -> str:
    """That of a line that is not a title."""
    return block.text if isinstance(block, Line) and not block.rank else ""
