"""The picture of a fit: which one suits the model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.data.columns import Column, read_labels
from quincunx.distributions import BetaBinomial, Binomial
from quincunx.fitting.checking.survival import plot_survival
from quincunx.fitting.derived.bands import Band
from quincunx.fitting.estimates import Estimates
from quincunx.models.censoring import limits_of
from quincunx.models.family import FamilyModel
from quincunx.models.regression.predictor import Predictor
from quincunx.results.base import brief
from quincunx.results.plots import curves, histograms
from quincunx.results.plots.canvas import PALETTE, Axes
from quincunx.results.plots.models import Series, level_means, mean_curves

_PLACES, _MOST_LEVELS = 120, 40
_PLACES_ON_AN_EDGE = 16  # where a formula's maximum lies on one, each takes two slow profiles
_WIDE = 20.0  # a ratio of the largest x to the smallest, from which a log scale is considered


def family_to_draw(fit: Estimates) -> FamilyModel:
    if not isinstance(model := fit._setup.model, FamilyModel):
        raise ValueError(
            f"{model.title} has no one response to draw; plot a .profile(name) instead"
        )
    return model


def plot_residuals(ax: Axes | None, fit: Estimates) -> Axes:
    model = family_to_draw(fit)
    if limits_of(model) is not None:
        raise ValueError('censored rows have no plain residuals; use kind="qq"')
    point = fit._peaks[0].point
    fitted, spread = model.predict(point, None, {}), model.distribution(point).std()
    left = model.response - fitted
    if not (np.isfinite(spread).all() and np.ptp(spread)):
        return curves.residuals(ax, fitted, left, model.label)
    # Plain residuals would fan out under a right model too.
    scaled = np.where(left == 0, 0.0, left / spread)
    return curves.residuals(ax, fitted, scaled, model.label, "Pearson residual")


def plot_fit(ax: Axes | None, fit: Estimates) -> Axes:
    model, point = family_to_draw(fit), fit._peaks[0].point
    if limits_of(model) is not None:
        return plot_survival(ax, model, point)
    if (law := model.distribution(point)).batch_shape == ():
        labels, values = ("data", f"fitted {type(law).__name__}"), model.response
        values = values if model.counts is None else values.repeat(model.counts.astype(np.int64))
        return histograms.against_law(ax, values, law._density, labels, model.label, law.discrete)
    if (layout := _Layout.of(model)) is None:
        return plot_residuals(ax, fit)
    means = _Means(fit, model, layout)
    return means.draw(ax, means.series())


def plot_groups(ax: Axes | None, fits: Mapping[str, Estimates]) -> Axes:
    """Each group's curve over its own rows, under its name in the legend."""
    parts = []
    for fit in fits.values():
        model = family_to_draw(fit)
        layout = None if limits_of(model) else _Layout.of(model)
        if layout is None or layout.levels is not None or layout.factors:
            raise ValueError(
                'kind="fit" needs a mean that depends on one number alone, and no censored rows; '
                "draw each group on its own, with fits[label].plot()"
            )
        parts.append(_Means(fit, model, layout))
    is_log = _is_geometric(np.concatenate([part.layout.x for part in parts]))
    series = []
    for name, part in zip(fits, parts):
        part.is_log = is_log
        series += [one._replace(label=name) for one in part.series()]
    return parts[0].draw(ax, series)


def _has_trials(model: FamilyModel) -> bool:
    return issubclass(model.family, Binomial | BetaBinomial) and "n" in model.known


def _exposures(model: FamilyModel) -> Array | None:
    """What the response is in proportion to, if an offset on a log link gives that."""
    predictor = model.predictors.get(model.quantity or "")
    if predictor is None or predictor.offsets is None or predictor.link.name != "log":
        return None
    return np.exp(predictor.offsets) if np.ptp(predictor.offsets) else None


def _variables(model: FamilyModel) -> Mapping[str, Array]:
    """The columns that the mean depends on, once it is divided by any exposures."""
    if _exposures(model) is None:
        return model.arguments
    used = {
        name
        for curve in model.curves.values()
        for name in (curve.encoder.side.wanted if isinstance(curve, Predictor) else curve.columns)
    }
    return {name: values for name, values in model.arguments.items() if name in used}


def _factor(model: FamilyModel, name: str) -> Column:
    """A variable's codes, with its levels in the model's order."""
    found = read_labels(model.arguments[name], name)
    levels = list(model.levels.get(name, found.levels))
    codes = np.array([levels.index(level) for level in found.levels])
    return found._replace(values=codes[found.values], levels=levels)


class _Layout(NamedTuple):
    """What runs along the axis, and which rows share a colour.

    Attributes
    ----------
    levels : those of the variable on the axis, if it is a factor; ``x`` then has their codes.
    colours : each row's colour, by number; factors : the variables that decide that.
    """

    name: str
    x: Array
    levels: Any
    colours: Array
    factors: list[Column]

    @classmethod
    def of(cls, model: FamilyModel) -> "_Layout | None":
        """None if the mean depends on more than one picture can show."""
        given = {p for p, value in model.known.items() if np.ndim(value)}
        given -= {p for p in given if model.sources.get(p) in model.arguments}
        if given - ({"n"} if _has_trials(model) else set()):
            return None
        offsets_are_lost = any(one.offsets_of is None for one in model.predictors.values())
        if offsets_are_lost and _exposures(model) is None:
            return None
        variables = _variables(model)
        numbers = [n for n, v in variables.items() if v.dtype.kind == "f" and n not in model.levels]
        if len(numbers) > 1:  # beside another number, one of two values is a dummy
            numbers = [n for n in numbers if np.unique(variables[n]).size > 2]
        factors = [_factor(model, name) for name in variables if name not in numbers]
        if numbers:
            name, x, levels = numbers[0], variables[numbers[0]], None
        elif factors:
            longest = factors.pop(int(np.argmax([len(factor.levels) for factor in factors])))
            name, x, levels = longest.name, longest.values, longest.levels
        elif given:  # only the numbers of trials differ
            name, x, levels = str(model.sources.get("n", "n")), model.known["n"], None
        else:
            return None
        table = np.array([np.zeros(x.size, int), *(factor.values for factor in factors)])
        colours = np.unique(table, axis=1, return_inverse=True)[1].ravel()
        if len(numbers) > 1 or colours.max() >= len(PALETTE) or len(levels or ()) > _MOST_LEVELS:
            return None
        return cls(name, x, levels, colours, factors)


class _Means:
    """The fitted means over the rows. Successes are drawn as shares, sized by their trials.

    Likewise a response with exposures is drawn as a rate.
    """

    def __init__(self, fit: Estimates, model: FamilyModel, layout: _Layout) -> None:
        self.fit, self.model, self.layout = fit, model, layout
        self.given = {"n": 1} if _has_trials(model) else {}
        self.trials = model.known["n"] + np.zeros(layout.x.size) if self.given else None
        if (exposures := _exposures(model)) is not None:
            self.given, self.trials = {"offset": 0}, exposures
        self.is_log = layout.levels is None and _is_geometric(layout.x)

    def series(self) -> list[Series]:
        colours = self.layout.colours
        return [self._series(colours == colour) for colour in range(colours.max() + 1)]

    def draw(self, ax: Axes | None, series: list[Series]) -> Axes:
        model, layout, name = self.model, self.layout, self.model.label
        sizes = np.concatenate([one.sizes for one in series if one.sizes is not None])
        series = [
            one._replace(sizes=one.sizes / sizes.max() if np.ptp(sizes) else None) for one in series
        ]
        if "offset" in self.given:
            name += " / exp(offset)"
        elif self.trials is not None and self.trials.max() > 1:
            trials = model.known["n"]
            name += f" / {model.sources.get('n', 'n') if np.ndim(trials) else brief(trials)}"
        if layout.levels is None:
            return mean_curves(ax, series, (layout.name, name), self.is_log)
        return level_means(ax, series, (layout.name, name), layout.levels)

    def _dots(self, rows: Array) -> tuple[Array, Array, Array]:
        x, y, sizes = self.layout.x[rows], self.model.response[rows], self.model.occurrences[rows]
        if self.trials is None:
            return x, y, sizes
        y, sizes = y / self.trials[rows], sizes * self.trials[rows]
        x, y, sizes = (values[sizes > 0] for values in (x, y, sizes))
        places, which = np.unique(x, return_inverse=True)
        if (self.trials != 1).any() or 3 * places.size > sizes.sum():
            return x, y, sizes
        totals = np.bincount(which, sizes)  # single trials at few places are pooled
        return places, np.bincount(which, sizes * y) / totals, totals

    def _series(self, rows: Array) -> Series:
        layout, first = self.layout, int(rows.argmax())
        x = layout.x[rows]
        if layout.levels is None:
            is_on_edge = self.model.quantity and self.fit._peaks[0].root is None
            count = _PLACES_ON_AN_EDGE if is_on_edge else _PLACES
            places = _places(x, count, self.is_log)
            data: dict[str, Any] = {layout.name: places}
        else:
            places, examples = np.unique(x, return_index=True)
            data = {layout.name: self.model.arguments[layout.name][rows][examples]}
        data |= {
            f.name: self.model.arguments[f.name][[first] * places.size] for f in layout.factors
        }
        try:
            means = self._at(data)
        except ValueError:  # the curve is defined only at the rows that were fitted
            order = np.flatnonzero(rows)[np.argsort(x)]
            places, means = layout.x[order], self._at(None)[:, order]
        levels = [(f.name, f.levels[f.values[first]]) for f in layout.factors]
        label = ", ".join(f"{n} = {brief(v) if isinstance(v, float) else v}" for n, v in levels)
        return Series(label, *self._dots(rows), places, means)

    def _at(self, data: Any) -> Array:
        if self.fit.method == "moments":
            return self.model.predict(self.fit._peaks[0].point, data, self.given)[None]
        band = Band(self.fit, data, self.given, 0.95)
        return np.vstack([band.mean, band.confidence()])


def _places(x: Array, count: int, is_log: bool) -> Array:
    """Where to draw a curve. From a control at 0, a log scale is even up to the least dose."""
    if not (is_log and x.any()):
        return np.linspace(x.min(), x.max(), count)
    least = x[x > 0].min()
    below = np.linspace(0, least, count // 8 * (x.min() == 0), endpoint=False)
    return np.r_[below, np.geomspace(least, x.max(), count)]


def _is_geometric(x: Array) -> bool:
    """Whether values other than 0 lie far more evenly on a log scale, as doses usually do."""
    if not x.any():
        return False
    low, middle, high = np.quantile(np.unique(x[x != 0]), [0, 0.5, 1])
    if not 0 < _WIDE * low < high:
        return False
    plain, logged = (middle - low) / (high - low), np.log(middle / low) / np.log(high / low)
    return bool(2 * abs(logged - 0.5) < abs(plain - 0.5))
