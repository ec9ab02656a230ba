"""Everything that a job learned, which is a store's model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from christoffel import Model
from christoffel.arrays import Array
from christoffel.rarity import Rarity
from christoffel_pipeline.store.columns import Column
from christoffel_pipeline.tables import Layout, Scaling

if TYPE_CHECKING:
    from christoffel_pipeline.stages.densities import DensityModel, LogConcaveModel
    from christoffel_pipeline.stages.regression import Regression


@dataclass(frozen=True, eq=False)
class Fitted:
    """The models all work on scaled rows.

    Attributes
    ----------
    folded : the name and the content's fingerprint of every input that was fitted.
    updates : how many updates lie between the first run and this model.
    """

    layout: Layout
    scaling: Scaling
    rarity: Rarity
    folded: tuple[tuple[str, str], ...]
    updates: int
    model: Model
    regression: Regression | None = None
    density: DensityModel | None = None
    log_concave: LogConcaveModel | None = None

    def columns(self, layout: Layout) -> list[Column]:
        """The arrays of a store whose input is read with this layout."""
        targets = len(layout.targets)
        optional = {
            Column("id", layout.id_type or ""): layout.id,
            Column("prediction", across=targets if targets > 1 else 0): self.regression,
            Column("density"): self.density,
            Column("log_concave_density"): self.log_concave,
        }
        columns = [Column("leverage"), Column("christoffel"), Column("p_value")]
        return columns + [column for column, present in optional.items() if present]

    def scores(self, points: Array, weights: Array | None = None, single: bool = False) -> dict[str, Array]:
        """Every result for scaled rows. Give ``weights`` for rows of the fit, and none for new rows."""
        model = self.model
        values = model.christoffel(points, single=single)
        if weights is None:
            leverage, shares = model.unseen(values), None
        else:
            (leverage, values), shares = model.fitted(values, weights), weights / model.total_weight
        scores = {"leverage": leverage, "christoffel": values}
        scores["p_value"] = self.rarity.p_values(points, values, shares)
        if self.regression:
            predictions = self.regression.predictor.predict(points)
            scores["prediction"] = predictions[:, 0] if predictions.shape[1] == 1 else predictions
        log_volume = np.log(self.scaling.scale).sum()
        if self.density:
            scores["density"] = self.density(points) * np.exp(-log_volume)
        if self.log_concave:
            scores["log_concave_density"] = np.exp(self.log_concave.fit.log_density(points) - log_volume)
        return scores
