"""What models write according to their makers, where their templates do not render it."""

from reame_workers.markup import HERMES, CallSyntax, KeyedArguments, Tags

THINK = Tags("<think>\n", "\n</think>\n\n")
# For templates that leave out earlier thoughts.
THOUGHTS = (
    THINK,
    Tags("[THINK]", "[/THINK]"),  # Magistral
    Tags("<|START_THINKING|>", "<|END_THINKING|>"),  # Command
    Tags("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    Tags("<thought>\n", "\n</thought>\n\n"),  # EXAONE
    Tags("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"),  # Apriel
)
# What Granite 3 and Apriel put around the answer after a thought.
ANSWER_TAGS = ("<response>", "</response>", "[END FINAL RESPONSE]")

# For templates that show the tools, but leave out earlier calls.
CALLS = (
    # LFM2
    CallSyntax(
        "<|tool_call_start|>[{name}",
        ", {name}",
        "]<|tool_call_end|>",
        KeyedArguments("(", ", ", Tags("="), ")", "()"),
    ),
    # Granite 3
    CallSyntax(
        '<|tool_call|>[{"name": "{name}", "arguments": ',
        '}, {"name": "{name}", "arguments": ',
        "}]",
    ),
    HERMES,
)

# Other openings for the calls that templates begin with these.
OTHER_OPENINGS = {
    # Llama 3
    '{"name": "{name}", "parameters": ': (
        '<|python_tag|>{"name": "{name}", "parameters": ',
        '{"type": "function", "name": "{name}", "parameters": ',
    ),
    # gpt-oss
    " to=functions.{name}<|channel|>commentary": (
        "<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>",
    ),
}
