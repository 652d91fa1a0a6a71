"""Asks the escalation model for a row's values."""

import asyncio
from typing import Any

import msgspec
import structlog

from reame.errors import RequestError
from reame_gateway.message_json import Json
from reame_gateway.pipeline.request import CacheControl
from reame_gateway.tasks import prompts
from reame_gateway.tasks.examples import Input
from reame_gateway.tasks.models import Models
from reame_gateway.tasks.plan import FieldPlan
from reame_gateway.tasks.predictor import Predictor
from reame_gateway.upstream.protocol import failure_code

log = structlog.get_logger()


async def ask(
    models: Models, predictor: Predictor, given: Input, control: CacheControl
) -> dict[str, Any] | None:
    """By field name. None if it failed, and then the task's own answer stands."""
    assert models.upstream
    schema = prompts.object_schema({n: _schema_of(plan) for n, plan in predictor.plans.items()})
    shots = [(each.input, dict(each.values)) for each in predictor.shots.before(given)]
    job = prompts.object_job(predictor.definition.instructions, schema, shots, given)
    job = msgspec.structs.replace(job, no_store=control.no_store)
    try:
        async with asyncio.timeout(models.upstream_timeout_s):
            (answer,), _ = await models.upstream.generate(job, control.reusable)
        values = predictor.schema.values_of(msgspec.json.decode(answer.text, type=dict))
    except (RequestError, TimeoutError, ValueError) as error:
        models.counters.escalation_failures += 1
        reason = "unreadable_reply" if isinstance(error, ValueError) else failure_code(error)
        log.warning("escalation failed; the task's own answer stands", reason=reason)
        return None
    models.counters.escalations += 1
    return values


def _schema_of(plan: FieldPlan) -> Json:
    """Labels that only the examples name are offered, but not imposed: a row may need a new one."""
    field = plan.field
    if field.labels or not plan.labels:
        return field.schema
    return field.schema | {"examples": [label.value for label in plan.labels]}
