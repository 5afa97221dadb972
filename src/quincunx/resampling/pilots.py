"""A statistic that is checked, or traced, on a few data sets for all those of a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import in_every_row
from quincunx.data.samples import Samples
from quincunx.errors import gathered_warnings
from quincunx.resampling.batches import ALONE
from quincunx.resampling.whole_rows import has_sources
from quincunx.statistics.base import Statistic

_MOST_TRIED = 3


def _have_nan(samples: Samples) -> Any:
    """A function that skips NaN has another formula where there are some."""
    pairs = zip(samples.arrays, samples.offsets)
    whole = [in_every_row(sample == sample, offsets) for sample, offsets in pairs]
    return ~np.reshape(whole, (-1, samples.panels[0].sets.count)).all(axis=0)


@dataclass(frozen=True)
class Fitted:
    """``forms`` has the statistic for data sets without NaN under False, and with under True."""

    forms: dict[bool, Statistic]

    @classmethod
    def of(
        cls, statistic: Statistic, pilots: Samples, fit: Callable[[Statistic, Samples], Statistic]
    ) -> "Fitted | None":
        """None if it must be fitted to each data set, or runs as written."""
        if has_sources(statistic, pilots):
            return None
        forms, have_nan = {}, _have_nan(pilots)
        by_size = np.argsort(pilots.panels[0].sets.sizes, kind="stable")
        for has_nan in (False, True):
            # Those of middling size are neither slow nor too short to try a function on.
            numbers = by_size[have_nan[by_size] == has_nan]
            for number in numbers[numbers.size // 2 :][:_MOST_TRIED].tolist():
                try:
                    with gathered_warnings(), np.errstate(all="ignore"):
                        form = fit(statistic, pilots.alone(number))
                except Exception:  # the group's own run reports it
                    continue
                if form.serves_any_data:
                    forms[has_nan] = form
                    break
        return cls(forms) if forms else None

    @property
    def example(self) -> Statistic:
        return next(iter(self.forms.values()))

    def kinds(self, samples: Samples) -> Array:
        """For each data set, 1 if it has NaN and 0 if not, or `ALONE` if no form applies to it."""
        kinds, have_nan = np.full(samples.batch_shape, ALONE), _have_nan(samples)
        for has_nan, form in self.forms.items():
            kinds[(have_nan == has_nan) & form.applies_to(samples)] = has_nan
        return kinds

    def to(self, samples: Samples) -> Statistic:
        """The form for data sets of one kind."""
        if len(self.forms) == 1:
            return self.example
        return self.forms[bool(_have_nan(samples)[0])]
