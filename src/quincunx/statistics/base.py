"""What every statistic offers, and what it may declare about itself."""

import enum
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import Offsets, in_every_row, on_each_set
from quincunx.data.options import Alternative
from quincunx.data.samples import Samples

PermutationType: TypeAlias = Literal["independent", "samples", "pairings"]
Kernel: TypeAlias = Literal[
    "sums", "windows", "ranks", "walk", "gaps", "tables", "pairs", "traced", "gather"
]


class Sum(enum.Flag):
    """Sums that a statistic may rise with over the arrangements of a permutation test."""

    NONE = 0
    FIRST = enum.auto()  # the first of two groups' values, while the groups keep their sizes
    BALANCED_FIRST = enum.auto()  # the same, if the two are of equal size
    STUDENTIZED = enum.auto()  # where it rises with that sum, it is a multiple of Student's t
    WELCH = enum.auto()  # Welch's t of two groups of any sizes
    UNCENTRED_FIRST = enum.auto()  # the same, even as clusters change the sizes
    CENTRED_FIRST = enum.auto()  # as sizes change, that sum less what the size leads one to expect
    SIGNED = enum.auto()  # one sample's values, under changes of sign
    PRODUCTS = enum.auto()  # the products of pairs, under re-pairing
    BETWEEN_SQUARES = enum.auto()  # the sum of squares between groups, no slower than F does


def are_binary(samples: Sequence[Array], offsets: Sequence[Offsets | None] = ()) -> Any:
    """For each outcome, and each data set of a batch, whether all its values are 0 or 1.

    Where none is, the answer is False itself.
    """
    first = samples[0][..., offsets[0].starts] if offsets and offsets[0] else samples[0][..., 0]
    if first.size == 1 and first.item() not in (0.0, 1.0):
        return False
    binary = (first == 0) | (first == 1)
    for sample, own in itertools.zip_longest(samples, offsets):
        if not np.count_nonzero(binary):  # the first row settles most data
            return False
        binary = binary & in_every_row((sample == 0) | (sample == 1), own)
    return binary if np.count_nonzero(binary) else False


@dataclass(frozen=True, kw_only=True, repr=False)
class Statistic:
    """A function of samples that have their rows along the last axis.

    Only ``name`` is needed. Each declaration opens a shortcut or sharpens an answer, and what is
    left out takes the general path, as the user's own function does.

    Attributes
    ----------
    kernel : how it is computed on resamples: from sums of features, from windows of ranks, by
        reweighting rows that are sorted or tabulated once, or on the gathered rows. Of the
        reweighted ones, all but "walk" have shortcuts under permutations.
    arity : how many consecutive samples make one group: 2 for a statistic of pairs.
    groups : the least and the most groups that it takes.
    labels : which samples of a panel, by position, hold labels of any type. Numbers reach it as
        they are, and other labels as codes in their own order.
    same_classes : those samples name the same classes, so they share one set of codes.
    compares : it also takes (truth, p, q), as its value on (truth, p) less that on (truth, q).
    least_rows : the fewest rows in a group for which it is defined.
    designs : the permutations of ungrouped samples that move it; None for any that fits its arity.
    null_value : its value under the null hypothesis, on one group or on all taken jointly.
    alternative : the default tail of its tests.
    range : the least and the greatest value on one group, or on all if they are taken jointly.
    keeps_sign : it is never negative on data that are not.
    share_of_ones, count_of_ones : on zeros and ones, it is the proportion of ones, or their number.
    dimension : the power of each sample's unit that it carries.
    smooth : it changes little when one row is left out, so the jackknife gives its variance.
    pivotal : its null distribution is nearly the same for any data, so outcomes are comparable.
    odd : exchanging two groups, or changing every sign, changes its own sign alone.
    rises_with_shift : whether adding a constant to the first sample raises it.
    rises_with : the sums that it rises with. It must then declare its ``dimension`` too.
    paired_form : what it means for paired samples, where that differs.
    signed_form : the statistic of the differences that stands for it under changes of sign.
    between_classes : for (truth, score), the same statistic of the positives' and the negatives'
        scores, as two groups.
    contrast : how its values on two groups are set against each other.
    takes_weights : sampling weights have a meaning, since it is a function of weighted totals.
    names : those that the user's function gave its values.
    users_own : it runs the user's code, so it cannot be traced or computed in Decimals.
    compiled : that code is compiled, and takes resamples of unequal sizes in one call.
    block_size : the replicates in one call. Fixed blocks round alike however a run is cut up.
    """

    kernel: ClassVar[Kernel]
    opaque: ClassVar[bool] = False  # only its values are known, so each resample must be built
    name: str
    arity: int = 1
    groups: tuple[int, float] = (1, 2)
    labels: tuple[int, ...] = ()
    same_classes: bool = False
    compares: bool = False
    least_rows: int = 1
    designs: tuple[PermutationType, ...] | None = None
    null_value: float | None = None
    alternative: Alternative = "two-sided"
    range: tuple[float, float] = (-math.inf, math.inf)
    keeps_sign: bool = False
    share_of_ones: bool = False
    count_of_ones: bool = False
    dimension: tuple[int, ...] | None = None
    smooth: bool = False
    pivotal: bool = False
    odd: bool = False
    rises_with_shift: bool | None = None
    rises_with: Sum = Sum.NONE
    paired_form: "Statistic | None" = field(default=None, compare=False)
    signed_form: "Statistic | None" = field(default=None, compare=False)
    between_classes: "Statistic | None" = None
    contrast: str = "difference"
    takes_weights: bool = False
    names: tuple[Any, ...] | None = None
    users_own: bool = False
    compiled: bool = False
    block_size: int = 1

    def __post_init__(self) -> None:
        if self.rises_with and self.dimension is None:
            raise TypeError(f"{self.name} rises with a sum, so it must declare its dimension")

    def __call__(self, samples: Sequence[Array]) -> Array:
        """The statistic, straight from the data. A vector statistic's own axis comes first."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.name

    def estimate(self, samples: Sequence[Array]) -> Array:
        """Its value on the samples that it was fitted to."""
        return self(samples)

    def on_sets(self, samples: Sequence[Array], sets: Sequence[Offsets]) -> Array:
        """Its value on each data set, along a last axis."""
        return on_each_set(self, samples, sets)

    def on_resamples(self, blocks: Sequence[Any]) -> Array:
        """Its values, along the last axis, on (outcomes, replicates, rows) blocks."""
        return self(blocks)

    def checked_on(self, samples: Samples) -> "Statistic":
        """The statistic as it applies to the classes that these samples hold, or an error."""
        return self

    def applies_to(self, batch: Samples) -> Any:
        """For each data set of a batch, whether it may stand for what fitting would make of it."""
        return True

    def suits_sizes_of(self, samples: Samples) -> Any:
        """For each data set, whether it would take the same form on samples of those sizes."""
        return True

    def as_named(self, samples: Samples) -> tuple["Statistic", Samples]:
        """An equal statistic of other samples, if more is declared of that one."""
        return self, samples

    @property
    def of_single_ranks(self) -> bool:
        """Whether it needs only quantiles, whose windows are one rank wide."""
        return False

    @property
    def degree(self) -> int:
        """The most values that are multiplied in one term of its sums."""
        return 1

    def can_weigh(self, samples: Samples) -> bool:
        """Whether a row of these samples has no effect where it is given a weight of zero."""
        return True

    def tried_on(self, samples: Sequence[Array], dtypes: Sequence[Any]) -> Self:
        """The statistic, ready for resamples of these samples."""
        return self

    def with_dtypes(self, dtypes: Sequence[Any]) -> Self:
        """The statistic, to be given samples in these types if it can tell them apart."""
        return self

    def ranked_once(
        self, samples: Sequence[Array], design: PermutationType, sets: Sequence[Offsets] = ()
    ) -> tuple["Statistic", Sequence[Array]]:
        """An equal statistic of other samples, if this design carries ranks along with rows."""
        return self, samples

    def terms_of(self, samples: Sequence[Array]) -> Sequence[Array]:
        """What it adds up over the rows, if that is known, and otherwise the samples themselves."""
        return samples

    def shape_on(self, outcomes: tuple[int, ...], count: int) -> tuple[int, ...]:
        """The shape of its value on ``count`` samples with these outcomes."""
        return self([np.zeros((*outcomes, 2))] * count).shape

    def cost_on(self, size: int) -> float:
        """Nanoseconds for one resample of ``size`` values."""
        return 5.0 * size

    def copies(self) -> int:
        """How many arrays of the data's size it holds at once."""
        return 8

    @property
    def serves_any_data(self) -> bool:
        """It was fitted to some samples, yet holds for others that it `applies_to`."""
        return not self.opaque

    @property
    def has_exact_ties(self) -> bool:
        """It can be computed on data scaled to whole numbers, and in Decimals."""
        return self.dimension is not None and not self.users_own

    @property
    def is_contrast(self) -> bool:
        """It is computed on each group alone, and two are then compared."""
        return True

    @property
    def of_differences(self) -> "Statistic | None":
        """The statistic of one sample, rising with its signed sum, that tests the differences."""
        return self if Sum.SIGNED in self.rises_with else self.signed_form

    @property
    def components(self) -> tuple[Any, ...] | None:
        """Labels for the values of a vector statistic, if it has any."""
        return None

    @property
    def why_not_traced(self) -> str | None:
        """Why the user's function runs as written, if there is one and it does."""
        return None

    def is_comparison(self, n_samples: int) -> bool:
        """Whether this many samples are a truth and two rival predictions of it."""
        return self.compares and n_samples == 3

    def count_groups(self, n_samples: int) -> int:
        return 2 if self.is_comparison(n_samples) else n_samples // self.arity

    def designs_on(self, grouped: bool, n_samples: int) -> tuple[PermutationType, ...]:
        """The permutations that can test it on this many samples, the default first."""
        return ("samples",) if self.is_comparison(n_samples) else self.allowed_designs(grouped)

    def allowed_designs(self, grouped: bool) -> tuple[PermutationType, ...]:
        if grouped:
            return ("independent",)
        usual: tuple[PermutationType, ...] = ("independent" if self.arity == 1 else "pairings",)
        return self.designs or (*usual, "samples")

    def null_on(self, n_samples: int) -> float | None:
        """Its null value on this many samples. That of a difference between groups is 0."""
        if n_samples > 1 and self.is_contrast and self.count_groups(n_samples) == 2:
            return float(self.contrast == "ratio")
        return self.null_value

    def range_on(self, n_samples: int) -> tuple[float, float]:
        """The least and the greatest value on this many samples, contrasts included."""
        low, high = self.range
        if n_samples == self.arity or not self.is_contrast:
            return low, high
        if self.contrast == "ratio":
            return (0.0 if low >= 0 else -math.inf), math.inf
        return low - high, high - low

    def range_given(self, samples: Samples) -> tuple[Any, Any]:
        """`range_on`, narrowed for each outcome and data set by what kind of values it holds."""
        arrays = samples.arrays
        low, high = self.range_on(len(arrays))
        if (
            self.share_of_ones
            and self.contrast != "ratio"
            and (binary := are_binary(arrays, samples.offsets)) is not False
        ):
            return np.where(binary, 1.0 - len(arrays), low), np.where(binary, 1.0, high)
        # A location is left alone, since its interval must move with a shift of the data.
        if self.keeps_sign and (self.contrast == "ratio" or (len(arrays) == self.arity > 1)):
            signs = [in_every_row(sample >= 0, at) for sample, at in zip(arrays, samples.offsets)]
            return np.where(np.all(signs, axis=0), 0.0, low), high
        return low, high

    def grouped(self, samples: Sequence[Any]) -> list[Sequence[Any]]:
        if len(samples) == self.arity:
            return [samples]
        if self.arity == 1:
            return [*zip(samples)]
        if self.is_comparison(len(samples)):
            return [(samples[0], rival) for rival in samples[1:]]
        return [samples[i : i + self.arity] for i in range(0, len(samples), self.arity)]

    def contrasted(self, values: Sequence[Array]) -> Array:
        if len(values) == 1:
            return values[0]
        return values[0] / values[1] if self.contrast == "ratio" else values[0] - values[1]
