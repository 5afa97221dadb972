"""Starts for coefficients: least squares on the link's scale, from each row's own estimate."""

import math
from typing import Any

import numpy as np

from quincunx import distributions as families
from quincunx.arrays import Array, count
from quincunx.data.formulas.rank import inverse_root
from quincunx.distributions.family import family_of
from quincunx.models.curve import OUT_OF_DOMAIN
from quincunx.models.regression.links import models_the_mean
from quincunx.models.regression.predictor import Predictor

_RIDGE = 1e-13
_INSIDE = 0.01  # how far a rough estimate is kept from the end of a link's range
_UNSHRUNK = 1.8  # stretches single trials' estimates to Newton's first step from even odds
_FINITE = 30.0  # a rough estimate of a parameter that may be infinite, as a t's df may
# Steps of conjugate gradients: how many, twice the least gain, and a row's greatest change.
_MOST_GRADIENTS, _WORTH_A_GRADIENT, _LONGEST = 8, 0.003, 2.0


def _least_squares(predictor: Predictor, target: Any, given: Array) -> Array:
    """The coefficients that come nearest to values of the linear predictor. Some may be given."""
    design, unknown = predictor.design, np.isnan(given)
    if getattr(target, "shape", ()) != design.shape[1:]:
        target = np.full(design.shape[1], target)
    if count(unknown) == unknown.size and predictor.inverse_root.item(-1):
        target = target if predictor.offsets is None else target - predictor.offsets
        return _solved(predictor.inverse_root, np.einsum("ji,i->j", design, target))
    point = np.where(unknown, 0.0, given)
    if count(unknown):
        products = predictor.products[np.ix_(unknown, unknown)]
        # The ridge is for columns that are nearly collinear, or that are zero in a group's rows.
        squares = products.diagonal()
        inverse = inverse_root(products + _RIDGE * np.diag(squares + (squares == 0)))
        slopes = np.einsum("ji,i->j", design, target - predictor.linear(point[None])[0])
        point[unknown] = _solved(inverse, slopes[unknown])
    return point


def _solved(inverse: Array, slopes: Array) -> Array:
    """The normal equations, given the inverse of their root. What overflows is 0."""
    found = np.einsum("ij,i->j", inverse, np.einsum("ij,j->i", inverse, slopes)).tolist()
    return np.array([x if math.isfinite(x) else 0.0 for x in found])


def _mean(values: Any, counts: Array | None = None) -> Any:
    if not getattr(values, "ndim", 0):
        return values
    return (
        np.add.reduce(values) / values.size if counts is None else np.average(values, None, counts)
    )


def _row_estimates(model: Any, predictor: Predictor) -> tuple[Array, Array]:
    """The link of each row's own estimate of the quantity, and that of one estimate for all."""
    x, link, family = model.response, predictor.link, model.family
    offsets = 0.0 if predictor.offsets is None else predictor.offsets
    counts = model.counts
    if issubclass(family, families.Binomial | families.BetaBinomial | families.Geometric):
        is_waiting = issubclass(family, families.Geometric)
        hits, trials = (
            (1.0, x) if is_waiting else (x, model.known["n"] if "n" in model.known else x.max() + 1)
        )
        pooled = (_mean(hits, counts) + 0.5 / model.n) / (_mean(trials, counts) + 1 / model.n)
        own = link((hits + pooled) / (trials + 1))
        if link.rarer and not is_waiting and not count(np.asarray(trials != 1)):
            own = link(pooled) + _UNSHRUNK * (own - _mean(own, counts))
        return own, link(pooled) + offsets - _mean(offsets)
    own = np.log(x) if issubclass(family, families.LogNormal) else x
    if link.name == "log":  # a row's share of the total goes with its exposure
        exposures = 1.0 if predictor.offsets is None else np.exp(offsets - np.max(offsets))
        pooled = _mean(own, counts) / _mean(exposures, counts)
        expected = (pooled if pooled > 0 else np.abs(own).max() or _INSIDE) * exposures
        if count(is_positive := own > 0) < own.size:
            least = np.minimum(expected, 1 if model.discrete else np.inf) / 2
            own = np.where(is_positive, own, least)
        return np.log(own), np.log(expected)
    own = own if link.name == "identity" else own.clip(_INSIDE, 1 - _INSIDE)
    return link(own), link(_mean(own, counts)) + offsets - _mean(offsets)


def nearer_to_the_peak(model: Any, point: Array) -> Array:
    """Conjugate gradients for a logistic or Poisson regression, with X'X as preconditioner.

    With many columns a step costs far less than X'WX, and a few save half of Newton's steps.
    """
    predictor, weights = (
        model.predictors[model.quantity],
        1.0 if model.counts is None else model.counts,
    )
    design, inverse, linear = (
        predictor.design,
        predictor.inverse_root,
        predictor.linear(point[None])[0],
    )
    direction, last = 0.0, np.inf
    for _ in range(_MOST_GRADIENTS):
        mean = predictor.link.inverse(linear)
        variance = mean if predictor.link.name == "log" else mean * (1 - mean)
        score = np.einsum("ji,i->j", design, weights * (model.response - mean))
        scaled = np.einsum("ij,j->i", inverse, score)
        size = np.square(scaled).sum()
        direction, last = np.einsum("ij,i->j", inverse, scaled) + size / last * direction, size
        change, slope = np.einsum("j,ji->i", direction, design), (score * direction).sum()
        step = slope / (weights * variance * change * change).sum()
        if not step * slope > _WORTH_A_GRADIENT:
            break
        step = min(step, _LONGEST / np.abs(change).max())
        point, linear = point + step * direction, linear + step * change
    return point


def _others(model: Any, point: Array, unknown: Array) -> list[dict[str, Any]]:
    """The family's estimates of the parameters that the point does not set yet."""
    held = {name: point[index] for name, index in model.slots.items() if not unknown[index]}
    for name, curve in model.curves.items():
        if not count(unknown[model.uses[name]]):
            held[name] = curve(point[model.uses[name]][None]).squeeze()[()]
    held, x = {**model.known, **held}, model.response
    if model.quantity and models_the_mean(model.family):
        x = x / held.pop(model.quantity)  # a gamma of the same shape
    return family_of(model.family).starting_values(x, model.counts, **held)


def _completed(model: Any, point: Array, estimates: dict[str, Any]) -> Array:
    point = point.copy()
    for domain in model.family.parameters:
        value = float(estimates.get(domain.name, np.nan))
        low, high = domain.least_fitted, domain.high
        if value == np.inf:
            value = _FINITE if domain.name in model.predictors or not domain.high_closed else value
        elif not low < value < high:
            value = (low + high) / 2 if high < np.inf else max(low + 1, 1)
        if domain.name in model.slots:
            index = model.slots[domain.name]
            point[index] = value if math.isnan(point[index]) else point[index]
        elif (predictor := model.predictors.get(domain.name)) and domain.name != model.quantity:
            value = min(max(value, _INSIDE), 1 - _INSIDE) if high == 1 else value
            slots = model.uses[domain.name]
            point[slots] = _least_squares(predictor, predictor.link(value), point[slots])
    return point


def completions(model: Any, start: Array) -> list[Array]:
    """See `Model.completions`. Unless there is one peak, the model with no effects is tried too."""
    points = [start]
    if model.quantity:
        predictor, slots = model.predictors[model.quantity], model.uses[model.quantity]
        targets = _row_estimates(model, predictor)[: 1 if model.has_one_peak else 2]
        points = [start.copy() for _ in targets]
        for point, target in zip(points, targets):
            point[slots] = _least_squares(predictor, target, start[slots])
    found = []
    for point in points:
        if not count(unknown := np.isnan(point)):
            found.append(point)
            continue
        try:
            estimates = _others(model, point, unknown)
        except OUT_OF_DOMAIN:
            estimates = []
        estimates = estimates[-1:] if model.has_one_peak else estimates
        found += [_completed(model, point, some) for some in estimates or [{}]]
    return found
