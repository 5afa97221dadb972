"""Posteriors by Markov chain Monte Carlo. The sampler is emcee's (Foreman-Mackey et al. 2013)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array
from quincunx.bayesian.posteriors import Posterior, probabilities
from quincunx.bayesian.priors import Prior
from quincunx.data.options import as_count
from quincunx.errors import FitError, warn
from quincunx.fitting.maxima.multistart import Multistart
from quincunx.fitting.maxima.search import find_maxima
from quincunx.fitting.maxima.tops import Peak
from quincunx.fitting.setup import Setup
from quincunx.models.curve import python_function
from quincunx.models.model import Model, Resamples
from quincunx.models.parameters import by_parameter, index_of
from quincunx.models.summands import Operand, Summand, own_function
from quincunx.results.base import labelled, read_only
from quincunx.runner import Runner, Task, require_memory
from quincunx.seeds import Seed, key_from

if TYPE_CHECKING:
    import pandas as pd

_RIVAL_DROP = 8.0
_FARTHEST = 80.0  # on the log or logit scale; an improper tail ends here, short of overflow


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorSample(Posterior):
    """Draws from a posterior.

    Attributes
    ----------
    names, chain : the parameters, and their draws as (step, walker, parameter).
    autocorrelation_time : for each parameter, the steps between effectively independent draws.
    effective_size : the number of independent draws that the chain is worth.
    r_hat : the spread of all draws over that within half a walker's; near 1 once they have mixed.
    acceptance : the share of proposed steps that were taken.
    """

    names: tuple[str, ...]
    chain: Array
    autocorrelation_time: "pd.Series"
    r_hat: "pd.Series"
    acceptance: float

    @property
    def draws(self) -> "pd.DataFrame":
        """Every draw, with a column for each parameter."""
        import pandas as pd

        return pd.DataFrame(self.chain.reshape(-1, len(self.names)), columns=list(self.names))

    @property
    def effective_size(self) -> "pd.Series":
        return self.chain[..., 0].size / self.autocorrelation_time

    @property
    def converged(self) -> bool:
        """Whether the chain is 25 autocorrelation times long, and every R-hat is below 1.05."""
        return bool(
            (25 * self.autocorrelation_time < len(self.chain)).all() and (self.r_hat < 1.05).all()
        )

    def warn_unless_converged(self) -> None:
        if not self.converged:
            warn(
                f"the chain has not converged (R-hat up to {self.r_hat.max():.3f}, autocorrelation "
                f"time up to {self.autocorrelation_time.max():.0f} of {len(self.chain):,} steps); "
                "raise n_steps, or give every parameter a proper prior"
            )

    def mean(self) -> "pd.Series":
        return self.draws.mean()

    def std(self) -> "pd.Series":
        return self.draws.std()

    def quantile(self, q: Any) -> "pd.DataFrame":
        return self.draws.quantile(probabilities(q))

    def marginal(self, name: str) -> "pd.Series":
        """One parameter's density, as a histogram of its draws."""
        import pandas as pd

        density, edges = np.histogram(
            self.chain[..., index_of(self.names, name, "name")], 60, density=True
        )
        return pd.Series(density, pd.Index((edges[1:] + edges[:-1]) / 2, name=name), name="density")

    def _joint(self, first: int, second: int) -> tuple[Array, Array, Array, Array]:
        from scipy.ndimage import gaussian_filter

        draws = self.chain[..., [first, second]].reshape(-1, 2)
        limits = np.quantile(draws, [2e-4, 1 - 2e-4], axis=0).T.tolist()
        counts, edges = np.histogramdd(draws, 60, limits)
        x, y = ((edge[1:] + edge[:-1]) / 2 for edge in edges)
        return x, y, gaussian_filter(counts, 1) / counts.sum(), np.ones(1)

    def rvs(self, size: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """Draws picked at random from the chain."""
        draws, random = self.draws, np.random.default_rng(key_from(rng))
        return draws.iloc[random.integers(len(draws), size=as_count(size, "size"))].reset_index(
            drop=True
        )

    def summary(self) -> "pd.DataFrame":
        return super().summary().assign(effective_size=self.effective_size, r_hat=self.r_hat)

    def __repr__(self) -> str:
        steps, walkers, _ = self.chain.shape
        verdict = "converged" if self.converged else "NOT converged"
        health = f"effective size {self.effective_size.min():,.0f}, R-hat {self.r_hat.max():.3f}"
        head = f"Posterior from {walkers} walkers x {steps:,} steps ({verdict}: {health})"
        return "\n".join([head, *self._lines()])


class _Target(Model):
    """The posterior density on the log or logit scale of each bounded parameter.

    On that scale its peak is never on a bound, and a prior's pole is harmless.
    """

    def __init__(self, setup: Setup, priors: Mapping[int, Prior]) -> None:
        model = self.model = setup.model
        self.unbounded(model.names)
        self.n, self.own, self.positive = model.n, model.own, model.positive
        self.objective_of = model.objective_of
        self.priors, self.free = priors, setup.free
        self.low, self.high = setup.low.copy(), setup.high.copy()
        for index, prior in priors.items():
            self.low[index] = max(self.low[index], prior.low)
            self.high[index] = min(self.high[index], prior.high)
            if prior.discrete or not self.low[index] < self.high[index]:
                raise ValueError(
                    f"{prior.name} must be continuous and overlap its range, "
                    f"{setup.low[index]:g} to {setup.high[index]:g}; for whole numbers use .grid"
                )
        self.bounded = np.isfinite(self.low) | np.isfinite(self.high)

    def unit(self, points: Array) -> Array:
        """How far each parameter goes for a unit of its own scale."""
        return np.where(self.bounded, 1 / (1 / (points - self.low) + 1 / (self.high - points)), 1)

    def log_prior(self, points: Array) -> Array:
        total = np.log(self.unit(points)[:, self.free]).sum(axis=1)
        for index, prior in self.priors.items():
            total += prior.log_density(points[:, index])
        return total

    def summands(self, slots: Array, resamples: Resamples | None, barrier: float) -> list[Summand]:
        prior = python_function(lambda _, point: self.log_prior(point[None]), 1)
        terms = {"terms": Operand.function(prior, tuple(slots.tolist()))}
        return [
            *self.model.summands(slots, None, barrier),
            Summand(own_function, (), terms, 1, False),
        ]

    def completions(self, start: Array) -> list[Array]:
        return self.model.completions(start)

    def columns(self) -> list[Array]:
        return self.model.columns()

    def terms(self, point: Array, responses: Array | None = None) -> Array:
        return self.model.terms(point)

    def peaks(self, start: Array) -> list[Peak]:
        """The posterior's own, from the likelihood's tops and from the priors' medians."""
        setup = Setup(self, start, self.free, self.low, self.high)
        tops = Multistart(replace(setup, model=self.model, start=setup.inside(start))).tops()
        medians = self.completions(start)[0].copy()
        for index, prior in self.priors.items():
            medians[index] = medians[index] if prior.law is None else prior.law.ppf(0.5)
        return list(find_maxima(setup, setup.inside(np.vstack([tops.points[:4], medians]))).peaks)

    def travel(self, origin: Array, positions: Array) -> Array:
        """The points at these steps from an origin, which distant bounds cost no digits."""
        steps = np.zeros((*positions.shape[:-1], origin.size))
        steps[..., self.free] = positions
        if not self.bounded.any():
            return origin + steps
        below, above, growth = origin - self.low, self.high - origin, np.exp(steps)
        near = origin + np.expm1(steps) / (1 / below + growth / above)
        down = self.low + below * growth * (1 + below / above) / (1 + growth * below / above)
        up = self.high - above / growth * (1 + above / below) / (1 + above / below / growth)
        far = np.where((steps < 0) & (below < np.inf), down, np.where(above < np.inf, up, near))
        moved = np.where((np.abs(steps) < 1) | ~np.isfinite(far), near, far)
        return np.where(
            self.bounded & (steps != 0), moved.clip(self.low, self.high), origin + steps
        )

    def first_positions(self, peaks: list[Peak], count: int, random: Any) -> Array:
        """Walkers shared among the peaks, scattered a little less widely than the posterior."""

        def scale(point: Array) -> Array:
            below, above = (
                np.where(np.isfinite(gap), np.log(gap), 0)
                for gap in (point - self.low, self.high - point)
            )
            return np.where(self.bounded, below - above, point)[free]

        free = self.free
        positions = random.standard_normal((count, int(free.sum()))) / 2
        for number, peak in enumerate(peaks):
            root = np.diag(np.where(self.bounded, 1e-2, 1e-3 * np.abs(peak.point) + 1e-9))
            if peak.root is not None and peak.is_regular(free):
                root = peak.root / self.unit(peak.point)
            own = positions[number :: len(peaks)]
            own[:] = own @ root[np.ix_(free, free)] + scale(peak.point) - scale(peaks[0].point)
        return positions


def _r_hat(chain: Array) -> Array:
    """Gelman and Rubin's ratio, with each walker's chain split in two."""
    length = len(chain) // 2
    halves = np.concatenate([chain[:length], chain[-length:]], axis=1)
    within = halves.var(axis=0, ddof=1).mean(axis=0)
    return np.sqrt((length - 1) / length + halves.mean(axis=0).var(axis=0, ddof=1) / within)


@np.errstate(all="ignore")
def sample(
    setup: Setup, given: Any, n_steps: Any, n_warmup: Any, n_walkers: Any, rng: Seed, runner: Runner
) -> PosteriorSample:
    try:
        import emcee
    except ImportError as error:
        raise ImportError("sample_posterior needs emcee: pip install 'quincunx[mcmc]'") from error

    model, free, size = setup.model, setup.free, int(setup.free.sum())
    if not size:
        raise ValueError("every parameter is fixed, so there is nothing to sample")
    steps, warmup = as_count(n_steps, "n_steps", least=10), as_count(n_warmup, "n_warmup", least=0)
    walkers = (
        max(32, 4 * size)
        if n_walkers is None
        else as_count(n_walkers, "n_walkers", least=2 * size + 2)
    )
    require_memory(48 * (steps + warmup) * walkers * (size + 1), "the chain", "lower n_steps")
    priors = {
        i: Prior(p, model.names[i])
        for i, p in by_parameter(model, given, "priors").items()
        if free[i]
    }
    setup = setup.traced()
    model, target, key = setup.model, _Target(setup, priors), key_from(rng)
    for prior in priors.values():
        prior.log_density(np.array([0.5]))
    try:
        peaks = target.peaks(setup.start)
    except FitError as error:
        raise FitError(f"the posterior has no peak, and needs firmer priors: {error}") from None
    peaks = setup.distinct([peak for peak in peaks if peak.value > peaks[0].value - _RIVAL_DROP])
    origin, loglik = peaks[0].point, setup.solver.values if model.functions() else model.loglik

    def log_density(positions: Array) -> Array:
        points = target.travel(origin, positions)
        values = loglik(points) + target.log_prior(points)
        beyond = (np.abs(positions) > _FARTHEST)[:, target.bounded[free]].any(axis=1)
        return np.where(beyond | ~(values < np.inf), -np.inf, values)

    # Differential evolution mixes faster than stretching, and its full jumps cross between peaks.
    moves = [
        (emcee.moves.DEMove(sigma=0.1), 0.8),
        (emcee.moves.DEMove(gamma0=1.0), 0.1),
        (emcee.moves.StretchMove(), 0.1),
    ]
    sampler = emcee.EnsembleSampler(walkers, size, log_density, moves=moves, vectorize=True)
    random = np.random.RandomState(key.view(np.uint32))
    positions = target.first_positions(peaks, walkers, random)
    for _ in range(30):
        positions[log_density(positions) == -np.inf] *= -0.5
    state = emcee.State(positions, random_state=random.get_state())
    run = sampler.sample(state, iterations=warmup + steps, skip_initial_state_check=True)
    task = Task(
        lambda start, stop: [next(run) for _ in range(start, stop)][-1], 1e5 + walkers * model.cost
    )
    for _ in runner.chunks(task, warmup + steps):
        pass

    walked = sampler.get_chain(discard=warmup)
    names = tuple(name for name, varies in zip(model.names, free) if varies)
    return PosteriorSample(
        names,
        read_only(target.travel(origin, walked)[..., free]),
        labelled(emcee.autocorr.integrated_time(walked, tol=0), names),
        labelled(_r_hat(walked), names),
        float(sampler.acceptance_fraction.mean()),
    )
