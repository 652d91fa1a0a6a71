"""Turns a request to `/v1/responses` into a job."""

from typing import NamedTuple

from reame.errors import Problem, RequestError, bad_request
from reame.protocol.jobs import Constraint, Generate
from reame.protocol.prompts import ChatPrompt, Message, Toolbox
from reame_gateway.api.constraints import ANY_OBJECT, schema_constraint
from reame_gateway.api.fields import refuse
from reame_gateway.api.responses import items
from reame_gateway.api.responses.bodies import (
    AllowedTools,
    Item,
    NamedTool,
    ResponseBody,
    ToolBody,
)
from reame_gateway.api.sampling import sampling_of, thinks_at
from reame_gateway.api.tools import Function, hosted_tool, toolbox_of
from reame_gateway.message_json import Json
from reame_gateway.response_store import ResponseStore


class Conversation(NamedTuple):
    """All that comes before an answer, apart from the instructions."""

    items: list[Json]
    salt: str


async def conversation_of(body: ResponseBody, store: ResponseStore) -> Conversation:
    found: list[Json] = []
    salt = body.cache_salt or ""
    if body.previous_response_id:
        previous = await store.read(body.previous_response_id, "previous_response_id")
        found = [*previous.input_items, *previous.response["output"]]
        # Otherwise a turn that left the salt out would put the earlier ones in the shared cache.
        salt = salt or previous.salt
    given = [Item(role="user", content=body.input)] if isinstance(body.input, str) else body.input
    references = [item.id for item in given or () if items.is_reference(item)]
    if len(set(references)) < len(references):
        raise bad_request("`input` refers to an item twice.", "input")
    referred: dict[str, Json] = {}
    for index, item in enumerate(given or ()):
        if items.is_reference(item):
            found.append(await _referred_to(item.id, f"input[{index}]", store, referred))
        else:
            found.append(items.standard_item(item, f"input[{index}]"))
    return Conversation(found, salt)


def job_of(body: ResponseBody, conversation: Conversation) -> Generate:
    refuse(": use `previous_response_id`", conversation=body.conversation)
    refuse(": send `instructions`", prompt=body.prompt)
    refuse(": use /v1/batches", background=body.background)
    system = [Message("system", body.instructions)] if body.instructions else []
    if not (messages := (*system, *items.messages_of(conversation.items))):
        raise bad_request("`input` is missing or empty.", "input")
    effort = body.reasoning.effort if body.reasoning else None
    with_logprobs = body.top_logprobs or "message.output_text.logprobs" in (body.include or ())
    return Generate(
        ChatPrompt(messages, _toolbox(body), thinks_at(effort) if effort else None),
        sampling_of(temperature=body.temperature, top_p=body.top_p),
        max_tokens=body.max_output_tokens,
        constraint=_constraint(body),
        logprobs=(body.top_logprobs or 0) if with_logprobs else None,
        streamed=bool(body.stream),
        salt=conversation.salt,
    )


async def _referred_to(
    item_id: str | None, param: str, store: ResponseStore, known: dict[str, Json]
) -> Json:
    """`known` gathers the items of each response that is read, so that it is read once."""
    if not item_id:
        raise bad_request(f"`{param}` needs a `type`, a `role` or an `id`.", param)
    if item_id not in known:
        stored = await store.read(items.response_id_of(item_id), param)
        known |= {each["id"]: each for each in (*stored.input_items, *stored.response["output"])}
    if item_id not in known:
        raise RequestError(Problem(404, "item_not_found", f"`{param}` names no item.", param))
    return known[item_id]


def _toolbox(body: ResponseBody) -> Toolbox | None:
    functions = list(map(_function, body.tools or ()))
    several = body.parallel_tool_calls is not False
    match body.tool_choice:
        case NamedTool(name):
            return toolbox_of(functions, "required", [name], several=False)
        case AllowedTools(allowed, mode):
            return toolbox_of(functions, mode, (each.name for each in allowed), several=several)
        case choice:
            return toolbox_of(functions, choice or "auto", several=several)


def _function(tool: ToolBody) -> Function:
    if tool.type != "function":
        raise hosted_tool(tool.type)
    if tool.name is None:
        raise bad_request("Here a tool's `name` stands beside its `type`, and is missing.", "tools")
    return Function(tool.name, tool.description, tool.parameters, tool.strict)


def _constraint(body: ResponseBody) -> Constraint | None:
    form = body.format
    if form.type != "json_schema":
        return ANY_OBJECT if form.type == "json_object" else None
    if form.schema is None:
        raise bad_request("`text.format.schema` is missing.", "text")
    strict, shown = bool(form.strict), body.show_schema
    return schema_constraint(
        form.schema, "text.format.schema", strict=strict, shown=shown, description=form.description
    )
