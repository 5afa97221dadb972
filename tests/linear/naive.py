"""Slow, obvious least squares, and data to try it on."""

import numpy as np


def sample(n, p, seed=0):
    """A response, its p - 1 predictors and their design; skewed errors of unequal variance."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p - 1)) + 0.5 * rng.normal(size=(n, 1))
    y = 1 + X[:, 1:].sum(axis=1) + (rng.exponential(size=n) - 1) * (1 + abs(X[:, 0]))
    return y, X, np.column_stack([np.ones(n), X])


def fit(design, y):
    sizes = np.linalg.norm(design, axis=0)
    if not sizes.all() or np.linalg.matrix_rank(design / sizes, tol=1e-13) < design.shape[1]:
        return np.full(design.shape[1], np.nan)
    return np.linalg.lstsq(design / sizes, y, rcond=1e-15)[0] / sizes


def leverage(design):
    return np.diag(design @ np.linalg.pinv(design))


def covariance(design, y, kind="classical", cluster=None):
    (n, p), residuals, weights = design.shape, y - design @ fit(design, y), np.linalg.pinv(design)
    if kind == "classical":
        return weights @ weights.T * (residuals @ residuals) / (n - p)
    power = {"HC0": 0, "HC1": 0, "HC2": 0.5, "HC3": 1}[kind]
    scores = weights * residuals / (1 - leverage(design)) ** power if power else weights * residuals
    if cluster is not None:
        scores = np.transpose([scores[:, cluster == g].sum(axis=1) for g in np.unique(cluster)])
    return scores @ scores.T * (n / (n - p) if kind == "HC1" else 1)


def errors(*arguments):
    return np.sqrt(np.diag(covariance(*arguments)))


def statistic(design, y, tested, kind):
    """t for one column, and F for several."""
    params, variance = fit(design, y)[tested], covariance(design, y, kind)[np.ix_(tested, tested)]
    if len(tested) == 1:
        return params[0] / np.sqrt(variance[0, 0])
    return params @ np.linalg.solve(variance, params) / len(tested)


def freedman_lane(design, y, tested, kind, orders):
    nuisance = np.delete(design, tested, axis=1)
    fitted = nuisance @ fit(nuisance, y)
    return np.array(
        [statistic(design, fitted + (y - fitted)[list(o)], tested, kind) for o in orders]
    )


def cr2_forms(design, cluster, contrasts):
    """For each (contrast, cluster), the weights on the responses that make its CR2 score."""
    weights = contrasts @ np.linalg.pinv(design)
    annihilator = np.eye(len(design)) - design @ np.linalg.pinv(design)
    forms = []
    for g in np.unique(cluster):
        rows = cluster == g
        values, axes = np.linalg.eigh(annihilator[np.ix_(rows, rows)])
        axes, values = axes[:, values > 1e-9], values[values > 1e-9]
        forms.append(weights[:, rows] @ (axes / np.sqrt(values)) @ axes.T @ annihilator[rows])
    return np.swapaxes(forms, 0, 1)


def cr2(design, y, cluster, contrasts=None):
    """Errors and degrees of freedom as Bell and McCaffrey write them, with rows x rows matrices."""
    forms = cr2_forms(design, cluster, np.eye(design.shape[1]) if contrasts is None else contrasts)
    spectra = np.linalg.eigvalsh(forms @ forms.swapaxes(1, 2))
    return np.linalg.norm(forms @ y, axis=1), spectra.sum(axis=1) ** 2 / (spectra**2).sum(axis=1)


def cr2_statistic(design, y, tested, cluster):
    """t for one column, and the Wald F for several."""
    scores = cr2_forms(design, cluster, np.eye(design.shape[1])[tested]) @ y
    params = fit(design, y)[tested]
    if len(tested) == 1:
        return params[0] / np.linalg.norm(scores)
    return params @ np.linalg.solve(scores @ scores.T, params) / len(tested)


def hotelling(design, y, tested, cluster):
    """F and its second degrees of freedom, from the variance of each entry of the covariance."""
    q, forms = len(tested), cr2_forms(design, cluster, np.eye(design.shape[1])[tested])
    values, axes = np.linalg.eigh(np.einsum("sgi,tgi->st", forms, forms))
    forms = np.einsum("st,tgi->sgi", (axes / np.sqrt(values)) @ axes.T, forms)
    total = 0
    for s, t in np.ndindex(q, q):
        quadratic = forms[s].T @ forms[t]
        total += 2 * np.square((quadratic + quadratic.T) / 2).sum()
    df = q * (q + 1) / total
    return cr2_statistic(design, y, tested, cluster) * (df - q + 1) / df, df - q + 1
