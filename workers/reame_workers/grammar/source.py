"""Writes what a job allows as one llguidance grammar: a thought, then an answer or tool calls."""

import json
from typing import NamedTuple

from reame.protocol.jobs import Constraint
from reame.protocol.prompts import Tool, Toolbox
from reame_workers import markup
from reame_workers.grammar.constraints import arguments_source, constraint_source
from reame_workers.markup import Thought

_ANYTHING = "/(?s:.*)/"


class OutputSpec(NamedTuple):
    constraint: Constraint | None
    toolbox: Toolbox | None = None
    thought: Thought = "never"


def grammar_source(spec: OutputSpec) -> str:
    constraint, toolbox, thought = spec
    if constraint and not toolbox and thought == "never":
        return constraint_source(constraint)
    parts = {"answer": constraint_source(constraint)} if constraint else {}
    tools = toolbox.callable if toolbox else []
    parts |= {f"arguments{number}": arguments_source(tool) for number, tool in enumerate(tools)}
    rules = _start_rules(spec) + (_call_rules(tools, toolbox.several) if toolbox else [])
    # Each schema is a separate grammar, so that it keeps its own $defs and options.
    named = [{**json.loads(source)["grammars"][0], "name": name} for name, source in parts.items()]
    return json.dumps({"grammars": [{"lark_grammar": "\n".join(rules)}, *named]})


def _start_rules(spec: OutputSpec) -> list[str]:
    constraint, toolbox, thought = spec
    required = toolbox is not None and toolbox.required
    if not constraint and not required:  # Any text is allowed, which includes a thought.
        return [
            "start: TEXT | lead calls",
            f"TEXT: {_ANYTHING}",
            f"lead[lazy]: TEXT {_quoted(markup.CALL_OPEN)}",
        ]
    bodies = [] if required else ["@answer"]
    bodies += [f"{_quoted(markup.CALL_OPEN)} calls"] if toolbox else []
    opening = {
        "never": "",
        "begun": 'thought "\\n\\n"',
        "optional": f'({_quoted(markup.THOUGHT_OPEN)} thought "\\n\\n")?',
    }[thought]
    return [
        f"start: {opening} ({' | '.join(bodies)})",
        f"thought[lazy]: {_ANYTHING} {_quoted(markup.THOUGHT_CLOSE)}",
    ]


def _call_rules(tools: list[Tool], several: bool) -> list[str]:
    choices = " | ".join(
        f"{_quoted(markup.BEFORE_NAME + tool.name + markup.AFTER_NAME)} @arguments{number}"
        for number, tool in enumerate(tools)
    )
    another = _quoted(f"\n{markup.CALL_OPEN}")
    return [
        f"calls: call ({another} call)*" if several else "calls: call",
        f"call: ({choices}) {_quoted(markup.AFTER_ARGUMENTS)}",
    ]


def _quoted(text: str) -> str:
    return json.dumps(text)
