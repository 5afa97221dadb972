"""A statistic that is checked, or traced, on a few data sets for all those of a batch."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import in_every_row
from quincunx.data.samples import Samples
from quincunx.errors import gathered_warnings
from quincunx.resampling.batches import ALONE
from quincunx.resampling.whole_rows import has_sources
from quincunx.statistics.base import Statistic

Fit: TypeAlias = Callable[[Statistic, Samples], Statistic]

_MOST_TRIED = 3
_MOST_BRANCHES = 4  # forms of a function that branches on the sizes of its samples


def _have_nan(samples: Samples) -> Any:
    """A function that skips NaN has another formula where there are some."""
    pairs = zip(samples.arrays, samples.offsets)
    whole = [in_every_row(sample == sample, offsets) for sample, offsets in pairs]
    return ~np.reshape(whole, (-1, samples.panels[0].sets.count)).all(axis=0)


def _first_form(statistic: Statistic, tried: Iterable[Samples], fit: Fit) -> Statistic | None:
    for samples in tried:
        try:
            with gathered_warnings(), np.errstate(all="ignore"):
                form = fit(statistic, samples)
        except Exception:  # the group's own run reports it
            continue
        if form.serves_any_data:
            return form
    return None


def _are_alike(first: Statistic, second: Statistic) -> bool:
    """Whether their summaries have the same rows."""
    layouts = [(form.names, getattr(form, "own_shape", ())) for form in (first, second)]
    return layouts[0] == layouts[1]


@dataclass(frozen=True)
class Fitted:
    """``forms`` has the statistic for data sets with NaN under odd numbers, and else under even."""

    forms: dict[int, Statistic]

    @classmethod
    def of(cls, statistic: Statistic, pilots: Samples, fit: Fit) -> "Fitted | None":
        """None if it must be fitted to each data set, or runs as written."""
        if has_sources(statistic, pilots):
            return None
        forms, have_nan = dict[int, Statistic](), _have_nan(pilots)
        by_size = np.argsort(pilots.set_sizes, kind="stable")
        most = _MOST_TRIED if statistic.opaque else None  # a name is quick to refuse a data set
        for has_nan in (False, True):
            numbers = by_size[have_nan[by_size] == has_nan]
            for key in range(has_nan, 2 * _MOST_BRANCHES, 2):
                # Those of middling size are neither slow nor too short to try a function on.
                tried = map(pilots.alone, np.roll(numbers, -(numbers.size // 2))[:most])
                form = _first_form(statistic, tried, fit)
                if form is None or not all(_are_alike(form, known) for known in forms.values()):
                    break
                forms[key] = form
                is_served = np.broadcast_to(form.suits_sizes_of(pilots), by_size.shape)
                numbers = numbers[~is_served[numbers]]
        return cls(forms) if forms else None

    @property
    def example(self) -> Statistic:
        return next(iter(self.forms.values()))

    def kinds(self, samples: Samples) -> Array:
        """For each data set the number of its form, or `ALONE` if none applies to it."""
        kinds, have_nan = np.full(samples.batch_shape, ALONE), _have_nan(samples)
        for key, form in self.forms.items():
            kinds[(have_nan == key % 2) & form.applies_to(samples)] = key
        return kinds

    def to(self, samples: Samples) -> Statistic:
        """The form for data sets of one kind."""
        if len(self.forms) == 1:
            return self.example
        first = samples.take(np.zeros(1, np.int64))
        forms = (form for key, form in self.forms.items() if key % 2 == _have_nan(first)[0])
        return next(form for form in forms if np.all(form.suits_sizes_of(first)))
