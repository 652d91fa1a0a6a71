"""A model's whole syntax: what its template renders, or else what its maker documents."""

from typing import NamedTuple

from reame_workers.backends.protocol import Tokenizer
from reame_workers.markup import HERMES, TAG, CallSyntax, ReplySyntax, Tags
from reame_workers.text.syntax import documented
from reame_workers.text.syntax.calls import CallFinder
from reame_workers.text.syntax.probe import DESCRIPTION, Probe
from reame_workers.text.syntax.sections import find_text, find_thought
from reame_workers.text.template import ChatTemplate, InputForm

# Clients that prompt for these tags themselves expect to find them in the text.
_ORDINARY_TAGS = frozenset(TAG.findall("".join([*documented.THINK, HERMES.first, HERMES.last])))


class ModelSyntax(NamedTuple):
    form: InputForm
    # Its `calls` are empty if the template cannot be used for tools.
    reply: ReplySyntax
    renders_calls: bool
    # False if only the vocabulary has a thought's tags, as it has in many models that never think.
    expects_thought: bool
    # The texts of the control tokens that are part of a reply's syntax.
    control_texts: frozenset[str]


def find_syntax(template: ChatTemplate, tokenizer: Tokenizer) -> ModelSyntax:
    source, controls = tokenizer.chat_template or "", tokenizer.control_tokens
    end_texts = [text for text, token in controls.items() if token.id in tokenizer.end_tokens]
    probe = Probe(template, end_texts)

    def has_token(text: str) -> bool:
        return len(tokenizer.encode(text.strip(), parse_control=True)) == 1

    mentioned = (t for t in documented.THOUGHTS if any(tag.strip() in source for tag in t))
    expected = find_thought(probe) or next(mentioned, None)
    thought = expected or next((t for t in documented.THOUGHTS if has_token(t.open)), None)
    reply = ReplySyntax(thought, find_text(probe, thought))

    finder = CallFinder(probe, reply)
    renders_calls = finder.renders_calls()
    if DESCRIPTION in (shown := probe.render(tools=True)):
        known = (c for c in documented.CALLS if c.trigger in shown or has_token(c.trigger))
        calls = finder.find() if renders_calls else next(known, None)
        reply = reply._replace(calls=_with_other_openings(calls) if calls else ())
    if not expected and not (reply.text.open and reply.calls):
        reply = reply._replace(text=Tags())

    spelled = "\0".join([*_texts_in(reply), *_ORDINARY_TAGS])
    control_texts = frozenset(text for text in controls if text in spelled).difference(end_texts)
    reserved = {*control_texts, *(tag for tag in documented.ANSWER_TAGS if tag in source)}
    reserved.update(tag.strip() for tag in thought or () if TAG.fullmatch(tag.strip()))
    reply = reply._replace(reserved=tuple(sorted(reserved - _ORDINARY_TAGS)))
    return ModelSyntax(probe.form, reply, renders_calls, expected is not None, control_texts)


def _with_other_openings(syntax: CallSyntax) -> tuple[CallSyntax, ...]:
    known = documented.OTHER_OPENINGS.items()
    others = (other for usual, each in known if syntax.first.startswith(usual) for other in each)
    return (syntax, *(syntax._replace(first=first) for first in others))


def _texts_in(value: object) -> list[str]:
    if isinstance(value, tuple):
        return [text for item in value for text in _texts_in(item)]
    return [value] if isinstance(value, str) else []
