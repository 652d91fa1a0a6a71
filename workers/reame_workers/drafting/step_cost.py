"""Learns what a step costs on this machine from the shape of its batch.

The cost is a time unit multiplied by a linear function of the shape. The unit adapts within a few
steps, so that load from other processes is not mistaken for the cost of a shape. The function is
fitted by ridge regression with exponential forgetting.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.protocol.heartbeats import Pace
from reame_workers.backends.protocol import ExpertUse

# Kernels work on tiles of 4 or 8 rows, which is why 4 rows can cost less than 3.
_TILE_ROWS = 8
_FORGETTING = 0.99
_UNIT_SMOOTHING = 0.1
_RIDGE = 0.02
# Observed times are clipped to this factor of the prediction, so that a stall cannot skew the fit.
_OUTLIER = 3.0
_DEPTH_UNIT = 1024


class BatchShape(NamedTuple):
    rows: int = 0
    outputs: int = 0
    # The cells that attention reads: once for each sequence, and once for each row.
    depth: int = 0
    row_depth: int = 0

    def extended(self, rows: int, outputs: int, depth: int) -> "BatchShape":
        """With more rows for a sequence that is already in the batch."""
        return BatchShape(
            self.rows + rows, self.outputs + outputs, self.depth, self.row_depth + rows * depth
        )

    def joined(self, rows: int, outputs: int, depth: int) -> "BatchShape":
        """With one more sequence."""
        return self.extended(rows, outputs, depth)._replace(depth=self.depth + depth)


class StepCost:
    def __init__(self, pace: Pace, efficient_rows: int, experts: ExpertUse | None = None) -> None:
        self._experts = experts
        self._efficient_rows = efficient_rows
        self._unit_s = pace.answer_token_s
        row = min(1, pace.prompt_token_s / pace.answer_token_s)
        # What a row's arithmetic leaves of a small step is the time to read the weights.
        added_experts = (1 - row) * experts.weight_share if experts else 0
        self._prior = np.zeros(8 + _TILE_ROWS)
        self._prior[:3] = 1 - row, row, added_experts
        self._weights = self._prior
        self._ridge = _RIDGE * np.eye(len(self._prior))
        self._moments = np.zeros_like(self._ridge)
        self._targets = np.zeros_like(self._prior)

    def seconds(self, shapes: Iterable[BatchShape]) -> NDArray[np.float64]:
        predicted = np.array([self._features(shape) for shape in shapes]) @ self._weights
        # An extrapolation can be negative, so the prediction has a floor.
        return np.asarray(np.maximum(predicted, 0.1) * self._unit_s)

    def observe(self, shape: BatchShape, seconds: float) -> None:
        expected_s = self.seconds([shape])[0]
        # Scale by the expected time, so that errors are relative and prefill does not dominate.
        # Scaling by the measured time would give the fastest steps too much weight.
        features = np.array(self._features(shape)) * (self._unit_s / expected_s)
        ratio = float(np.clip(seconds / expected_s, 1 / _OUTLIER, _OUTLIER))
        self._unit_s *= 1 + _UNIT_SMOOTHING * (ratio - 1)
        self._moments = _FORGETTING * self._moments + np.outer(features, features)
        self._targets = _FORGETTING * self._targets + features * ratio
        self._weights = np.linalg.solve(
            self._moments + self._ridge, self._targets + _RIDGE * self._prior
        )

    def _features(self, shape: BatchShape) -> list[float]:
        attended = shape.row_depth / _DEPTH_UNIT
        by_kernel = (0, attended) if shape.rows >= self._efficient_rows else (attended, 0)
        remainder = [0.0] * _TILE_ROWS
        remainder[shape.rows % _TILE_ROWS] = 1
        # Logits are a small part of a row's cost. Without this scaling, the regression would split
        # that cost evenly between the two features.
        outputs, depth = shape.outputs / 8, shape.depth / _DEPTH_UNIT
        # A small step is limited by memory bandwidth, so its first rows are almost free. The
        # feature is scaled down so that it does not absorb a general rise in the cost of rows.
        spare_rows = max(0, _TILE_ROWS - shape.rows) / 4
        experts = self._added_experts(shape.rows)
        return [1, shape.rows, experts, spare_rows, outputs, depth, *by_kernel, *remainder]

    def _added_experts(self, rows: int) -> float:
        """The experts that a step should read beyond its first row's, counted in rows' worth.

        A second row adds nearly as many as the first, and a row of a large batch adds none.
        """
        if not self._experts:
            return 0
        chosen = self._experts.chosen_share
        return (1 - (1 - chosen) ** rows) / chosen - 1
