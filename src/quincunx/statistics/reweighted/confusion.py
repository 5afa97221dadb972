"""Statistics of a confusion matrix: (truth, prediction), both labels of the same classes.

Each needs only three counts for each class: its hits, its true rows and its predicted rows. It is
a formula of sums, over the classes, of terms in those. So cost and memory follow the classes and
not their square, and leaving out a row changes the terms of two classes at most.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.data.frames import shown
from quincunx.data.offsets import Offsets
from quincunx.data.samples import Samples
from quincunx.kernels.statistics.confusion import confusion_sums
from quincunx.statistics.reweighted.base import Prepared, in_rows, walk
from quincunx.statistics.reweighted.classes import Classes
from quincunx.statistics.reweighted.tables import (
    CellSum,
    Table,
    Tabulated,
    classes_by_table,
    coded_by_outcome,
)

Average: TypeAlias = Literal["binary", "macro", "weighted"]


class Counts(NamedTuple):
    """Arrays with the classes along their second axis. ``label`` is each class's own value."""

    hits: Array
    true: Array
    predicted: Array
    label: Array


@dataclass(frozen=True, kw_only=True, repr=False)
class Confusion(Tabulated):
    labels: tuple[int, ...] = (0, 1, 2)
    same_classes: bool = True
    compares: bool = True
    range: tuple[float, float] = (0, 1)
    smooth: bool = True
    undefined: float = field(default=np.nan, compare=False)
    n_terms: ClassVar[int] = 2

    def terms(self, counts: Counts) -> Sequence[Array]:
        """The first is linear in the hits, and the others do not depend on them."""
        raise NotImplementedError

    @property
    def rate(self) -> Array | None:
        """What `confusion_sums` needs to add up the same terms, or None if it cannot."""
        return np.empty(0)

    def formula(self, *sums: Array) -> Array:
        return sums[0] / sums[1]

    def trials(self, counts: Counts) -> Array:
        """See `Prepared.trials`."""
        return counts.true.sum(axis=1)

    def of_counts(self, counts: Counts) -> Array:
        return self.formula(*(term.sum(axis=1) for term in self.terms(counts)))

    def checked_on(self, samples: Samples) -> "Confusion":
        classes = samples.levels[0]
        if classes is not None and not any(isinstance(c, float) and c % 1 for c in classes):
            return self
        for truth, *predictions in (panel.samples for panel in samples.panels):
            for predicted in predictions:
                fractions = predicted[predicted != np.floor(predicted)]
                if fractions.size and (unknown := np.setdiff1d(fractions, truth)).size:
                    raise ValueError(
                        f"{self.name} takes (truth, prediction) as labels, but the prediction "
                        f"holds {shown(unknown)}; turn scores into classes first, as in "
                        'score > 0.5, or use "auc"'
                    )
        return self

    def applies_to(self, batch: Samples) -> Any:
        """To whole labels, which cannot be scores."""
        return all((s == np.floor(s)).all() for s in batch.arrays) and super().applies_to(batch)

    def prepare(self, samples: Sequence[Array], units: Sequence[Array]) -> Prepared:
        classes, codes = coded_by_outcome(in_rows(np.concatenate(samples, axis=-1)))
        truth, predicted = np.split(codes, 2, axis=1)
        return ConfusionTable(self, truth, predicted, units[0], classes)

    @property
    def is_additive(self) -> bool:
        """Its terms are linear in the hits and the predicted rows, for a given truth."""
        return True

    def as_ratio(self, sums: Array, n: Array) -> Array:
        """If it `is_additive`, its numerator and denominator on n rows, which are linear too."""
        return sums

    def terms_of_rows(
        self, truth: Array, predictions: Sequence[Array], sets: Offsets
    ) -> tuple[Array, list[Array]]:
        """Its sums `as_ratio` without predictions, and what each row of each one adds to those.

        The samples are (outcomes, rows), and the answers (2, outcomes, sets or rows).
        """
        codes, labels, tables = classes_by_table(np.array([truth, *predictions]), sets)
        true = 1.0 * np.bincount(codes[0].ravel(), minlength=labels.size)
        n, zero, one = tables.to_rows(tables.sum(true)), np.zeros(true.size), np.ones(true.size)
        none, miss, hit = (
            self.as_ratio(np.array(self.terms(Counts(hits, true, rows, labels))), n)
            for hits, rows in ((zero, zero), (zero, one), (one, one))
        )
        added = np.hstack([miss - none, hit - none])
        rows = [added.take(own + labels.size * (own == codes[0]), 1) for own in codes[1:]]
        return tables.sum(none).reshape(len(none), len(truth), -1), rows

    @np.errstate(all="ignore")
    def under_margins(self, rows: Array, columns: Array, labels: Array, tables: Offsets) -> CellSum:
        none, one = (self.terms(Counts(0 * rows + hits, rows, columns, labels)) for hits in (0, 1))
        base, *others = (tables.sum(term)[:, None] for term in none)

        def finish(sums: Array) -> Array:
            return self.formula(sums + base if base.any() else sums, *others)

        return CellSum(one[0] - none[0], np.empty(0), finish)


class ConfusionTable(Table):
    def __init__(
        self, statistic: Confusion, truth: Array, predicted: Array, units: Array, classes: Array
    ) -> None:
        super().__init__(truth, predicted, units, (classes.shape[1], classes.shape[1]))
        self.statistic, self.classes = statistic, classes
        if statistic.rate is not None:
            self.footprint = 24 * statistic.n_terms * len(truth)

    def _by_class(self, counts: Array) -> Counts:
        count = self.shape[0]  # a further class takes the misses
        hits = self.by_class(
            counts, np.where(self.rows == self.columns, self.rows, count), count + 1
        )
        label = np.tile(self.classes, (len(counts) // len(self.classes), 1))
        label = label.reshape(*label.shape, *[1] * (counts.ndim - 2))
        true, predicted = self.margins(counts)
        return Counts(hits[:, :count], true, predicted, label)

    def of_counts(self, counts: Array) -> Array:
        return self.statistic.of_counts(self._by_class(counts))

    def under(self, tiles: Array) -> Array:
        if tiles.ndim == 2 or (rate := self.statistic.rate) is None:
            return super().under(tiles)
        arrays = self.cells, in_rows(self.units), self.rows, self.columns, rate
        cost = 0.12 * (1 + 4 * (self.rows.shape[1] + self.shape[0]) / self.cells.shape[1])
        sums = walk(confusion_sums, tiles, self.statistic.n_terms, *arrays, cost=cost)
        return self.statistic.formula(*sums)

    def _without_one(self, counts: Array) -> Array:
        whole, terms = self._by_class(counts), self.statistic.terms
        sums = [term.sum(axis=1, keepdims=True) for term in terms(whole)]
        hit = 1.0 * (self.rows == self.columns)
        for classes, lost in ((self.rows, (hit, 1, hit, 0)), (self.columns, (0, 0, 1 - hit, 0))):
            before = Counts(*(self.at_cells(values, classes) for values in whole))
            after = Counts(*(values - some for values, some in zip(before, lost)))
            sums = [
                total + (new - old) for total, new, old in zip(sums, terms(after), terms(before))
            ]
        return self.statistic.formula(*sums)

    def trials(self, weights: Array) -> Array | float:
        return self.statistic.trials(self._by_class(self.counts(weights)))


@dataclass(frozen=True, kw_only=True, repr=False)
class Accuracy(Confusion):
    is_proportion: bool = True

    def terms(self, counts: Counts) -> Sequence[Array]:
        return counts.hits, counts.true


@dataclass(frozen=True, kw_only=True, repr=False)
class Rate(Confusion):
    """A class's hits over a mixture of its true and its predicted rows.

    Attributes
    ----------
    of_true : the true rows' part in the mixture: 1 for recall, 0 for precision, a half for F1.
    average : "binary" takes the positive class alone. The others average over the classes that are
        true or predicted somewhere: equally, or by their true rows. None lets the data decide.
    pos_label : the positive class, if the user chose it; ``positive`` is its value in the samples.
    undefined : the value of 0/0. A class for which that is NaN is left out of an average.
    """

    of_true: float
    average: Average | None = None
    pos_label: Any = None
    positive: float = 1.0

    @property
    def rate(self) -> Array | None:
        if self.average in (None, "binary"):
            return None
        return np.array([self.of_true, self.undefined, self.average == "weighted"], np.float64)

    @property
    def is_additive(self) -> bool:
        return self.average in (None, "binary")

    def _rows(self, counts: Counts) -> Array:
        return self.of_true * counts.true + (1 - self.of_true) * counts.predicted

    def _shares(self, counts: Counts) -> Array:
        """Each class's weight in the average."""
        shares = counts.true if self.average == "weighted" else counts.true + counts.predicted > 0
        return 1.0 * shares * (self._rows(counts) > 0 if np.isnan(self.undefined) else 1)

    def terms(self, counts: Counts) -> Sequence[Array]:
        rows = self._rows(counts)
        if self.average in (None, "binary"):
            is_positive = counts.label == self.positive
            return counts.hits * is_positive, rows * is_positive
        shares = self._shares(counts)
        rates = np.where(rows > 0, counts.hits / rows, np.nan_to_num(self.undefined))
        return shares * rates, shares

    def formula(self, *sums: Array) -> Array:
        return np.where(sums[1] > 0, sums[0] / sums[1], self.undefined)

    def trials(self, counts: Counts) -> Array:
        rows = self._rows(counts) / max(self.of_true, 1 - self.of_true)
        if self.average == "binary":
            return (rows * (counts.label == self.positive)).sum(axis=1)
        shares = self._shares(counts)
        return shares.sum(axis=1) / (shares / np.maximum(rows, 1)).max(axis=1)

    def checked_on(self, samples: Samples) -> "Rate":
        super().checked_on(samples)
        classes = Classes.of(samples, self.labels)
        count = len(classes.labels)
        if self.average is None and count > 2:
            return replace(self, name=f"macro {self.name}", average="macro", undefined=0.0)
        if self.average not in (None, "binary"):
            return replace(self, name=f"{self.average} {self.name}")
        if count > 2:
            raise ValueError(
                f"{self.name} is for two classes, but there are {count:,}: {shown(classes.labels)}"
                f'; pass functools.partial({self.name}, average="macro")'
            )
        name, positive = classes.positive(self.name, self.pos_label)
        return replace(
            self,
            name=name,
            average="binary",
            positive=positive,
            is_proportion=self.of_true in (0, 1),
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Kappa(Confusion):
    """Cohen's kappa: agreement beyond chance, as a share of the most that there could be."""

    null_value: float | None = 0
    range: tuple[float, float] = (-1, 1)
    upward: float = 4.0  # a hit in a rare class counts twice, and there is half the room
    n_terms: ClassVar[int] = 3

    def terms(self, counts: Counts) -> Sequence[Array]:
        return counts.hits, counts.true, counts.true * counts.predicted

    def formula(self, *sums: Array) -> Array:
        hits, n, chance = sums
        return (n * hits - chance) / (n * n - chance)

    def as_ratio(self, sums: Array, n: Array) -> Array:
        return np.asarray(n * sums[:2] - sums[2])

    def trials(self, counts: Counts) -> Array:
        """One more miss lowers it by about 1 / (the misses expected by chance)."""
        n = counts.true.sum(axis=1)
        return np.asarray(2 * (n - (counts.true * counts.predicted).sum(axis=1) / n))


@dataclass(frozen=True, kw_only=True, repr=False)
class Matthews(Kappa):
    """Matthews's correlation, for any number of classes (Gorodkin 2004).

    It is 0 for a constant prediction, and ``undefined`` for a constant truth.
    """

    n_terms: ClassVar[int] = 7

    @property
    def is_additive(self) -> bool:
        return False

    def terms(self, counts: Counts) -> Sequence[Array]:
        sides = counts.true, counts.predicted
        return *super().terms(counts), *(s * s for s in sides), *(1.0 * (s > 0) for s in sides)

    def formula(self, *sums: Array) -> Array:
        hits, n, chance, true, predicted, true_classes, predicted_classes = sums
        r = np.clip((n * hits - chance) / np.sqrt((n * n - true) * (n * n - predicted)), -1, 1)
        return np.where(true_classes > 1, np.where(predicted_classes > 1, r, 0.0), self.undefined)


ACCURACY = Accuracy(name="accuracy")
PRECISION = Rate(name="precision", of_true=0.0)
RECALL = Rate(name="recall", of_true=1.0)
F1 = Rate(name="f1", of_true=0.5)
KAPPA = Kappa(name="kappa")
MCC = Matthews(name="mcc")
