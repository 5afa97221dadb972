"""Linear models beside NumPy, statsmodels and SciPy. Every time includes the fit."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quincunx as qx
from bench.timing import Share

# (rows, coefficients, replicates); the floors belong to the first.
SIZES = [(1000, 5, 9999), (30, 2, 9999), (300, 15, 9999), (100_000, 3, 999), (100_000, 50, 256)]
sized = pytest.mark.parametrize(("n", "p", "count"), SIZES)


def make(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p - 1))
    y = X[:, 1:].sum(axis=1) + rng.normal(size=n)
    return y, X, np.column_stack([np.ones(n), X])


def in_blocks(count, n, replicates_of):
    """Blocks that stay in cache, and are wide enough for BLAS."""
    step = max(64, 2**17 // n)
    return np.concatenate([replicates_of(min(step, count - i)) for i in range(0, count, step)])


def summarised(replicates):
    return replicates, np.quantile(replicates, [0.025, 0.975], axis=0)


def same_errors(ours, theirs):
    replicates = theirs[0]
    tolerance = 5 * np.sqrt(0.5 / len(replicates) + 0.5 / ours.n_resamples)
    deviations = ours.bootstrap_distribution.std(axis=1)
    np.testing.assert_allclose(replicates.std(axis=0), deviations, rtol=tolerance)


def floor(n, value):
    return value if n == 1000 else None


@sized
def test_row_bootstrap(race, n, p, count):
    y, X, design = make(n, p)
    some = min(count, max(32, 2 * 10**7 // (n * p)))

    def loop():
        rng, replicates = np.random.default_rng(1), np.empty((some, p))
        for r in range(some):
            rows = rng.integers(0, n, n)
            drawn = design.take(rows, axis=0)
            replicates[r] = np.linalg.solve(drawn.T @ drawn, y[rows] @ drawn)
        return summarised(replicates)

    race(
        lambda: qx.linear_model(y, X).bootstrap(n_resamples=count, rng=1),
        {"NumPy loop": Share(some / count, loop)},
        agree=same_errors,
        floor=floor(n, 8),
    )


@sized
def test_wild_bootstrap(race, n, p, count):
    y, X, design = make(n, p)

    def vectorised():
        rng, influence = np.random.default_rng(1), np.linalg.solve(design.T @ design, design.T).T
        params, room = y @ influence, 1 - np.einsum("ij,ij->i", design, influence)
        features = influence * ((y - design @ params) / np.sqrt(room))[:, None]

        def block(size):
            bits = np.unpackbits(np.frombuffer(rng.bytes(size * n // 8 + 1), np.uint8))
            return bits[: size * n].reshape(size, n).astype(float) @ features

        return summarised(params - features.sum(axis=0) + 2 * in_blocks(count, n, block))

    race(
        lambda: qx.linear_model(y, X).bootstrap(scheme="wild", n_resamples=count, rng=1),
        {"NumPy": vectorised},
        agree=same_errors,
        floor=floor(n, 4),
    )


@sized
def test_residual_bootstrap(race, n, p, count):
    y, X, design = make(n, p)

    def vectorised():
        rng, influence = np.random.default_rng(1), np.linalg.solve(design.T @ design, design.T).T
        params = y @ influence
        errors = (y - design @ params) * np.sqrt(n / (n - p))

        def block(size):
            return errors.take(rng.integers(0, n, (size, n)), mode="clip") @ influence

        return summarised(params + in_blocks(count, n, block))

    race(
        lambda: qx.linear_model(y, X).bootstrap(scheme="residual", n_resamples=count, rng=1),
        {"NumPy": vectorised},
        agree=same_errors,
        floor=floor(n, 4),
    )


@sized
def test_freedman_lane(race, n, p, count):
    y, X, design = make(n, p)

    def vectorised():
        rng = np.random.default_rng(1)
        moved = design[:, [0, *range(2, p), 1]]
        basis = moved @ np.linalg.inv(np.linalg.cholesky(moved.T @ moved)).T
        reduced = y - basis[:, :-1] @ (y @ basis[:, :-1])

        def t(rows):
            shifts = rows @ basis
            return shifts[:, -1] * np.sqrt((n - p) / (reduced @ reduced - (shifts**2).sum(axis=1)))

        def block(size):
            rows = np.tile(reduced, (size, 1))
            return t(rng.permuted(rows, axis=1, out=rows))

        observed = t(reduced[None])[0]
        return observed, (np.sum(in_blocks(count, n, block) >= observed) + 1) / (count + 1)

    def agree(ours, theirs):
        assert ours.statistic == pytest.approx(theirs[0])
        assert ours.pvalue == pytest.approx(theirs[1], abs=4 / np.sqrt(count))

    options = {"alternative": "greater", "n_resamples": count, "rng": 1}
    race(
        lambda: qx.linear_model(y, X).permutation_test("x1", **options),
        {"NumPy": vectorised},
        agree=agree,
        floor=floor(n, 4),
    )


@pytest.mark.filterwarnings("ignore:.*as small as their resamples allow")
@pytest.mark.parametrize(
    ("responses", "n", "p", "count", "least"),
    [
        (5000, 60, 4, 9999, 1.5),
        (5000, 60, 5, 9999, 1.5),
        (50, 30, 3, 9999, None),
        (300, 1000, 9, 999, None),
    ],
)
def test_max_t(race, benchmark, responses, n, p, count, least):
    """The floor's three covariates are counted both beside the tested column and with it."""
    count = 999 if benchmark.disabled else count
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(n, p - 1)), rng.normal(size=(n, responses))
    Y[:, :5] += X[:, :1] * 4 / np.sqrt(n)

    def products(size):
        """Step-down max-T on squared partial correlations, for ``size`` orders at a time."""
        rng, centred = np.random.default_rng(1), X - X.mean(axis=0)
        basis = np.linalg.qr(np.roll(centred, -1, axis=1))[0]
        reduced = Y - Y.mean(axis=0) - basis[:, :-1] @ (basis[:, :-1].T @ Y)
        reduced /= np.linalg.norm(reduced, axis=0)
        observed = (basis[:, -1] @ reduced) ** 2
        ranking = np.argsort(observed)
        reduced, needed = reduced[:, ranking], observed[ranking]
        hits, family = np.ones((2, responses))
        memory = np.empty(((p - 1) * size, responses))
        for done in range(0, count, size):
            orders = rng.permuted(np.tile(np.arange(n), (min(size, count - done), 1)), axis=1)
            moved = basis.T[:, orders].reshape(-1, n)
            shifts = np.matmul(moved, reduced, out=memory[: len(moved)])
            shifts = shifts.reshape(p - 1, len(orders), responses)
            left, scores = np.einsum("jrm,jrm->rm", shifts[:-1], shifts[:-1]), shifts[-1]
            np.divide(np.square(scores, out=scores), np.subtract(1, left, out=left), out=scores)
            hits += (scores >= needed).sum(axis=0, dtype=np.int16)
            # Squares are in the order of their bits, and integers accumulate much faster.
            np.maximum.accumulate(scores.view(np.int64), axis=1, out=left.view(np.int64))
            family += (left >= needed).sum(axis=0, dtype=np.int16)
        family = np.maximum.accumulate(family[::-1])[::-1]
        return np.array([hits, family])[:, np.argsort(ranking)] / (count + 1)

    def agree(ours, theirs):
        tolerance = 6 * np.sqrt(0.5 / count)
        np.testing.assert_allclose(ours[["pvalue", "adjusted_pvalue"]].T, theirs, atol=tolerance)

    sizes = [64] if benchmark.disabled else [16, 32, 64, 128] if least else [64, 512]
    options = {"two_sided": "absolute", "n_resamples": count, "rng": 1}
    race(
        lambda: qx.linear_model(Y, X).permutation_test("x1", **options).summary(),
        {f"NumPy, {size} at a time": functools.partial(products, size) for size in sizes},
        agree=agree,
        floor=least,
    )


def test_robust_freedman_lane(race):
    y, X, design = make(1000, 5)

    def vectorised():
        rng, basis = np.random.default_rng(1), np.linalg.qr(design[:, [0, 2, 3, 4, 1]])[0]
        reduced = y - basis[:, :-1] @ (y @ basis[:, :-1])
        weights = (basis[:, -1] / (1 - (basis**2).sum(axis=1))) ** 2

        def block(size):
            rows = np.tile(reduced, (size, 1))
            shifts = rng.permuted(rows, axis=1, out=rows) @ basis
            rows -= shifts @ basis.T
            return shifts[:, -1] / np.sqrt(np.square(rows, out=rows) @ weights)

        return in_blocks(9999, 1000, block).std()

    race(
        lambda: qx.linear_model(y, X, covariance="HC3").permutation_test("x1", rng=1),
        {"NumPy": vectorised},
        agree=lambda ours, sd: np.testing.assert_allclose(ours.null_distribution.std(), sd, 0.05),
    )


@pytest.mark.parametrize("scheme", ["rows", "wild"])
@pytest.mark.parametrize(("n", "p", "clusters"), [(1000, 5, 50), (100_000, 10, 200)])
def test_studentized_cluster_bootstrap(race, scheme, n, p, clusters):
    y, X, design = make(n, p)
    cluster = np.arange(n) // (n // clusters)

    def vectorised():
        rng, parts = np.random.default_rng(1), design.reshape(clusters, -1, p)
        grams = parts.transpose(0, 2, 1) @ parts
        bread = np.linalg.inv(grams.sum(axis=0))
        params = bread @ (y @ design)
        scores = np.einsum("gij,gi->gj", parts, (y - design @ params).reshape(clusters, -1))
        flat, moved = grams.reshape(-1, p).T, (bread @ grams).reshape(-1, p).T

        def rows(size):
            counts = rng.multinomial(clusters, np.full(clusters, 1 / clusters), size).astype(float)
            breads = np.linalg.inv((counts @ grams.reshape(clusters, -1)).reshape(size, p, p))
            shifts = np.einsum("rij,rj->ri", breads, counts @ scores)
            influence = (scores - (shifts @ flat).reshape(size, clusters, p)) @ breads
            return np.stack([shifts, shifts / np.sqrt((counts[:, None] @ influence**2)[:, 0])], 1)

        def wild(size):
            signs, own = rng.integers(0, 2, (size, clusters)) * 2.0 - 1, scores @ bread
            shifts = signs @ own
            influence = signs[..., None] * own - (shifts @ moved).reshape(size, clusters, p)
            variances = np.einsum("rgj,rgj->rj", influence, influence)
            return np.stack([shifts, shifts / np.sqrt(variances)], 1)

        both = in_blocks(9999, clusters * p, rows if scheme == "rows" else wild)
        return both[:, 0], summarised(both[:, 1])

    race(
        lambda: qx.linear_model(y, X).bootstrap(
            scheme=scheme, cluster=cluster, method="studentized", rng=1
        ),
        {"NumPy": vectorised},
        agree=same_errors,
    )


@pytest.mark.parametrize(("n", "p"), [(1000, 5), (100_000, 50)])
@pytest.mark.parametrize("given", ["arrays", "formula"])
def test_fit(race, given, n, p):
    import statsmodels.api as sm

    y, X, design = make(n, p)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    formula = "y ~ " + " + ".join(frame.columns[:-1])
    arguments = (y, X) if given == "arrays" else (formula, frame)

    def rival():
        model = sm.OLS(y, design) if given == "arrays" else sm.OLS.from_formula(formula, frame)
        return model.fit(cov_type="HC3").bse

    race(
        lambda: qx.linear_model(*arguments, covariance="HC3").standard_error,
        {"statsmodels": rival},
        agree=np.testing.assert_allclose,
    )


@pytest.mark.parametrize("n", [100, 1_000_000])
def test_t_test(race, n):
    x, y = np.random.default_rng(0).normal(size=(2, n))
    race(
        lambda: qx.t_test(x, y).pvalue,
        {"SciPy": lambda: stats.ttest_ind(x, y, equal_var=False).pvalue},
        agree=np.testing.assert_allclose,
    )
