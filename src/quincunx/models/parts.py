"""The data sets of any model: itself, or the parts of a joint one."""

import numpy as np

from quincunx.arrays import Array
from quincunx.models.joint import JointModel
from quincunx.models.model import Model


def parts_of(model: Model) -> list[tuple[Model, Array]]:
    """Each data set's model, and where its parameters lie among the whole's. In order of rows."""
    if not isinstance(model, JointModel):
        return [(model, np.arange(len(model.names)))]
    return [
        (inner, slots[own])
        for part, slots in zip(model.parts, model.slots)
        for inner, own in parts_of(part)
    ]
