"""Rewrites a conversation into one that a stricter template takes. No rewrite loses any text."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from reame.protocol.prompts import Message
from reame_workers.text.tools import results_as_text

Messages = Sequence[Message]
_Rewrite = Callable[[Messages], Iterator[Message]]

# Some templates refuse an assistant's turn that is empty.
_ACKNOWLEDGEMENT = "OK."


def fit(messages: Messages, is_accepted: Callable[[Messages], bool]) -> Messages | None:
    """Applies only the rewrites that are needed. None if even all of them are not enough."""
    if is_accepted(messages):
        return messages
    needed = list(_REWRITES)
    if not is_accepted(_rewritten(messages, needed)):
        return None
    # Those that change the most are the first to be left out.
    for rewrite in (_system_as_user, *reversed(_REWRITES)):
        fewer = [each for each in needed if each is not rewrite]
        if is_accepted(_rewritten(messages, fewer)):
            needed = fewer
    return _rewritten(messages, needed)


def with_results_paired(messages: Messages) -> list[Message]:
    """Numbers the calls, and puts their results in the same order, with their ids and names.

    Clients' ids are random, which would void cached prefixes, and Mistral's templates take only
    nine letters and digits. A result that follows no call is left without an id.
    """
    ids = (f"call{number:05}" for number in itertools.count(1))
    paired: list[Message] = []
    for turn, results in _turns(messages):
        calls = tuple(replace(call, id=next(ids)) for call in turn.tool_calls) if turn else ()
        positions: dict[str | None, int] = {}
        if turn:
            paired.append(replace(turn, tool_calls=calls))
            positions = {call.id: at for at, call in enumerate(turn.tool_calls)}
        if len(positions) < len(calls):  # Ids that repeat tell nothing.
            positions = {}
        places = [positions.get(each.tool_call_id, at) for at, each in enumerate(results)]
        for place, result in sorted(zip(places, results, strict=True), key=lambda pair: pair[0]):
            if place < len(calls):
                paired.append(replace(result, tool_call_id=calls[place].id, name=calls[place].name))
            else:
                paired.append(replace(result, tool_call_id=None))
    return paired


def _turns(messages: Messages) -> list[tuple[Message | None, list[Message]]]:
    """Each message that is not a tool's result, with the results that follow it."""
    turns: list[tuple[Message | None, list[Message]]] = [(None, [])]
    for message in messages:
        if message.role == "tool":
            turns[-1][1].append(message)
        else:
            turns.append((message, []))
    return turns


def _rewritten(messages: Messages, rewrites: Sequence[_Rewrite]) -> Messages:
    for rewrite in rewrites:
        messages = list(rewrite(messages))
    return messages


def _stray_results_as_user(messages: Messages) -> Iterator[Message]:
    for are_stray, group in itertools.groupby(
        messages, lambda message: message.role == "tool" and not message.tool_call_id
    ):
        run = list(group)
        yield from [results_as_text(run)] if are_stray else run


def _leading_system(messages: Messages) -> Messages:
    return list(itertools.takewhile(lambda message: message.role == "system", messages))


def _one_system(messages: Messages) -> Iterator[Message]:
    if leading := _leading_system(messages):
        yield _merged(leading)
    yield from messages[len(leading) :]


def _later_system_as_user(messages: Messages) -> Iterator[Message]:
    """It stays in its place, because moving it to the top would void the cached prefix."""
    leading = _leading_system(messages)
    yield from leading
    yield from _system_as_user(messages[len(leading) :])


def _system_as_user(messages: Messages) -> Iterator[Message]:
    return (replace(each, role="user") if each.role == "system" else each for each in messages)


def _no_repeated_role(messages: Messages) -> Iterator[Message]:
    spoken = (m for m in messages if m.role != "assistant" or m.content or m.tool_calls)
    for role, group in itertools.groupby(spoken, lambda message: message.role):
        run = list(group)
        yield from run if role == "tool" else [_merged(run)]


def _text_apart_from_calls(messages: Messages) -> Iterator[Message]:
    for message in messages:
        if message.content and message.tool_calls:
            yield Message(message.role, message.content, message.name)
            yield replace(message, content="")
        else:
            yield message


def _one_call_at_a_time(messages: Messages) -> Iterator[Message]:
    for turn, results in _turns(messages):
        calls = turn.tool_calls if turn else ()
        if turn:
            yield replace(turn, tool_calls=calls[:1])
        for number, call in enumerate(calls):
            if number:
                yield Message("assistant", "", tool_calls=(call,))
            yield from (each for each in results if each.tool_call_id == call.id)
        ids = {call.id for call in calls}
        yield from (each for each in results if each.tool_call_id not in ids)


def _alternating(messages: Messages) -> Iterator[Message]:
    """Adds the turns that are missing where there are no neighbours to merge. As in Mistral's
    templates, calls and their results count as neither side's turn."""
    speaker, previous = "", ""
    for message in messages:
        role = "call" if message.tool_calls else message.role
        if role == "user" and speaker == "user" and previous != "user":
            yield Message("assistant", _ACKNOWLEDGEMENT)
        elif message.role == "assistant" and speaker != "user" and role != previous:
            yield Message("user", "")
            speaker = "user"
        yield message
        speaker, previous = role if role in ("user", "assistant") else speaker, role
    if not speaker:
        yield Message("user", "")


def _merged(messages: Messages) -> Message:
    return replace(
        messages[0],
        content="\n\n".join(each.content for each in messages if each.content),
        tool_calls=tuple(call for each in messages for call in each.tool_calls),
        reasoning="\n\n".join(each.reasoning for each in messages if each.reasoning),
    )


_REWRITES: tuple[_Rewrite, ...] = (
    _stray_results_as_user,
    _one_system,
    _later_system_as_user,
    _system_as_user,
    _no_repeated_role,
    _text_apart_from_calls,
    _one_call_at_a_time,
    _alternating,
)
