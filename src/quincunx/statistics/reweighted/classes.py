"""The classes that samples of labels hold, and which of two is the positive one."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from quincunx.data.frames import shown
from quincunx.data.samples import Samples


@dataclass(frozen=True)
class Classes:
    """The user's ``labels`` in order, and the ``values`` that stand for them in the samples."""

    labels: tuple[Any, ...]
    values: tuple[float, ...]

    @classmethod
    def of(cls, samples: Samples, positions: tuple[int, ...]) -> "Classes":
        """Those of the samples at these positions of each panel, which share their codes."""
        labels = samples.levels[0] if samples.levels else None
        if labels is None:
            held = [s for p in samples.panels for i, s in enumerate(p.samples) if i in positions]
            labels = np.unique(np.concatenate(held, axis=None)).tolist()
        if not all(isinstance(label, Real) for label in labels):
            return cls(tuple(labels), tuple(map(float, range(len(labels)))))
        if set(labels) <= {0, 1}:  # 1 is positive even where it does not occur
            labels = (0, 1)
        values = tuple(map(float, labels))
        return cls(tuple(int(v) if v.is_integer() else v for v in values), values)

    def positive(self, name: str, wanted: Any = None) -> tuple[str, float]:
        """The positive class, by default the last: a name that tells which, and its value.

        ``wanted`` is a label, or a function that picks one of them.
        """
        wanted = wanted(self.labels) if callable(wanted) else wanted
        if wanted is not None and wanted not in self.labels:
            raise ValueError(
                f"{name} takes pos_label={wanted!r} for the positive class, but the classes are "
                f"{shown(self.labels)}; pass functools.partial({name}, pos_label=...)"
            )
        index = -1 if wanted is None else self.labels.index(wanted)
        label = self.labels[index]
        is_usual = self.labels == (0, 1) and label == 1
        return name if is_usual else f"{name} for class {label!r}", self.values[index]
