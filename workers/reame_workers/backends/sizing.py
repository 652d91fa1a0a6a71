"""Chooses the KV type, the context and the size of the pool from the model and free memory."""

from typing import NamedTuple

from reame.config.settings import Config
from reame.errors import UserError

# The size of each KV type relative to f16.
_KV_SHARE = {"f16": 1.0, "q8_0": 34 / 64, "q4_0": 18 / 64}
# For compute buffers, blocks in transit, and a gateway and ARCA on the same box.
_OVERHEAD_BYTES = 400 << 20
# The rest is left to the page cache and to whatever else the box does.
_POOL_SHARE = 0.7
_LONGEST_DEFAULT_CONTEXT = 32768
# A text must fit in one batch, and on llama.cpp memory grows with the square of a batch's rows.
_LONGEST_DEFAULT_ENCODER_CONTEXT = 2048
# On llama.cpp, q8_0 reads prompts up to half as fast, so it is chosen only to reach this context.
_USEFUL_CONTEXT = 4096
# The pool stops growing at this size or at two contexts, since the disk holds older prefixes.
_ENOUGH_CELLS = 16384
# llama.cpp allocates cells in multiples of this.
_CELL_STEP = 256


class Footprint(NamedTuple):
    """A model's memory needs, which do not depend on the choices made here."""

    trained_context: int
    fixed_bytes: int
    f16_token_bytes: int
    # The part of those that keeps its size with any KV type.
    unquantized_token_bytes: int = 0

    def token_bytes(self, kv_type: str) -> float:
        quantized = self.f16_token_bytes - self.unquantized_token_bytes
        return self.unquantized_token_bytes + quantized * _KV_SHARE[kv_type]


class PoolPlan(NamedTuple):
    kv_type: str
    token_bytes: int
    context_tokens: int
    cells: int


def encoder_context(trained_context: int, config: Config) -> int:
    return min(trained_context, config.model.context_length or _LONGEST_DEFAULT_ENCODER_CONTEXT)


def longest_context(trained_context: int, config: Config) -> int:
    return min(trained_context, config.model.context_length or _LONGEST_DEFAULT_CONTEXT)


def least_bytes(model: Footprint) -> int:
    """With no more memory than this, the model cannot start."""
    return model.fixed_bytes + _OVERHEAD_BYTES


def useful_bytes(model: Footprint, config: Config) -> int:
    """The free memory with which its pool gets the size asked for, or else a useful context."""
    if config.memory.kv_mb:
        return least_bytes(model) + (config.memory.kv_mb << 20)
    tokens = min(model.trained_context, config.model.context_length or _USEFUL_CONTEXT)
    return least_bytes(model) + int(tokens * model.f16_token_bytes / _POOL_SHARE)


def plan_pool(
    model: Footprint, available_bytes: int, config: Config, *, q8_0_is_fast: bool = False
) -> PoolPlan:
    asked, kv_mb = config.model.context_length, config.memory.kv_mb
    if asked and asked > model.trained_context:
        raise UserError(
            f"model.context_length is {asked}, but this model was trained on "
            f"{model.trained_context} tokens: lower it"
        )
    spare_bytes = available_bytes - least_bytes(model)
    if kv_mb and kv_mb << 20 > available_bytes:
        raise UserError(
            f"memory.kv_mb is {kv_mb}, but {available_bytes >> 20} MB are free: lower it"
        )
    budget_bytes = kv_mb << 20 if kv_mb else spare_bytes * _POOL_SHARE
    wanted = longest_context(model.trained_context, config)
    enough = -(-max(2 * wanted, _ENOUGH_CELLS) // _CELL_STEP) * _CELL_STEP

    def cells_for(kv_type: str) -> int:
        if model.f16_token_bytes == 0:
            return enough * config.server.parallel  # Pure recurrent state takes no cells.
        cells = int(budget_bytes / model.token_bytes(kv_type))
        return (cells if kv_mb else min(cells, enough)) // _CELL_STEP * _CELL_STEP

    kv_type: str = config.memory.kv_cache_type
    if kv_type == "auto":
        needed = wanted if asked or q8_0_is_fast else min(wanted, _USEFUL_CONTEXT)
        kv_type = "f16" if cells_for("f16") >= needed else "q8_0"
    cells = cells_for(kv_type)
    if cells < _CELL_STEP and not kv_mb:
        raise UserError(
            f"this model needs over {least_bytes(model) >> 20} MB and "
            f"{available_bytes >> 20} MB are free: choose a smaller one from `reame list`"
        )
    if cells < (asked or _CELL_STEP):
        advice = "raise memory.kv_mb" if kv_mb else "free some memory"
        raise UserError(
            f"the KV pool holds {cells} tokens, fewer than a context of {asked or _CELL_STEP}: "
            f"{advice}, or lower model.context_length"
        )
    token_bytes = round(model.token_bytes(kv_type))
    return PoolPlan(kv_type, token_bytes, min(wanted, cells), cells)
