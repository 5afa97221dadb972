"""The linear models of many responses."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np

from quincunx.arrays import Array
from quincunx.data.frames import index_of, shown
from quincunx.data.groups import Labels
from quincunx.data.options import Alternative, suggestion
from quincunx.linear.inference import FTestResult
from quincunx.linear.model import LinearModel, summary_columns
from quincunx.linear.reading import Parts
from quincunx.results.base import Interval, Result
from quincunx.results.discoveries import benjamini_hochberg
from quincunx.results.outcomes import Outcomes
from quincunx.results.tails import TwoSided
from quincunx.runner import Runner
from quincunx.seeds import Seed, key_from

if TYPE_CHECKING:
    import pandas as pd

    from quincunx.resampling.null_result import NullTestResult


def _for_each(name: str, table: Callable[["LinearModels", Callable[..., Any]], Any]) -> Any:
    """An attribute of `LinearModel`, for every response."""
    return property(lambda self: table(self, lambda model: getattr(model, name)))


def _across_responses(pvalues: "pd.DataFrame") -> "pd.DataFrame":
    return pvalues.apply(benjamini_hochberg, axis=1, raw=True)


@dataclass(frozen=True, eq=False, repr=False)
class LinearModels(Result):
    """The same linear model, fitted to each of many responses. ``models[name]`` is one's own.

    Attributes
    ----------
    responses : their names, or their positions.
    params, standard_error, statistic, df, pvalue : DataFrames of coefficients by responses.
    qvalue : likewise, for the false discovery rate of each coefficient across the responses.
    fitted, residuals, leverage, cooks_distance : DataFrames of rows by responses.
    sigma, r_squared, adjusted_r_squared, loglik, aic, aicc, bic : Series, named by response.
    n, n_omitted, df_residual : whole numbers, or Series if the responses have different rows.
    covariance_type, n_clusters, n_parameters : as for one response.
    """

    _models: Parts[LinearModel]

    @property
    def _first(self) -> LinearModel:
        return self._models.parts[0][1]

    @property
    def _shares_rows(self) -> bool:
        return self._models.parts[0][0].size == len(self)

    @cached_property
    def responses(self) -> "pd.Index":
        import pandas as pd

        return pd.Index(self._models.names, name="response", tupleize_cols=False)

    def __len__(self) -> int:
        return len(self._models.names)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._models.names)

    def __getitem__(self, response: Any) -> LinearModel:
        if response not in self.responses:
            raise KeyError(
                f"{response!r} is not among the responses {shown(self.responses)}"
                + suggestion(response, self)
            )
        position = self.responses.get_loc(response)
        for at, model in self._models.parts:
            for j in np.flatnonzero(at == position).tolist():
                own = {"response": model._design.response[j], "response_name": str(response)}
                design = replace(model._design, **own)
                return replace(model, _design=design, _fit=model._fit.of_responses(j))
        raise KeyError(f"the response {response!r} could not be fitted")

    def _joined(self, parts: list[tuple[Array, Any]]) -> Array:
        """Values with their responses along the first axis, as one array with them last."""
        return Outcomes((len(self),), None, 0).join((at, np.transpose(v)) for at, v in parts)

    def _of_parts(self, get: Callable[[LinearModel], Any]) -> list[tuple[Array, Any]]:
        return [(at, get(model)) for at, model in self._models.parts]

    def _series(self, parts: list[tuple[Array, Any]]) -> "pd.Series":
        import pandas as pd

        each = [(at, np.broadcast_to(values, at.size)) for at, values in parts]
        return pd.Series(self._joined(each), self.responses.view())

    def _frame(self, parts: list[tuple[Array, Any]], index: Any) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._joined(parts), index, self.responses.view())

    def _by_response(self, get: Callable[[LinearModel], Any]) -> "pd.Series":
        return self._series(self._of_parts(get))

    def _count(self, get: Callable[[LinearModel], Any]) -> Any:
        return get(self._first) if self._shares_rows else self._by_response(get)

    def _by_coefficient(self, get: Callable[[LinearModel], Any]) -> "pd.DataFrame":
        return self._frame(self._of_parts(get), self._first._design.labels.rename("coefficient"))

    def _by_row(self, get: Callable[[LinearModel], Any]) -> "pd.DataFrame":
        return self._on_rows(self._of_parts(get))

    def _on_rows(self, parts: list[tuple[Array, Any]]) -> "pd.DataFrame":
        """On the rows that any response has, with NaN where one lacks a row."""
        masks = [model._design.kept for _, model in self._models.parts]
        used, index, filled = np.logical_or.reduce(masks), self._first._design.index, []
        for (at, values), kept in zip(parts, masks):
            filled.append((at, np.full((at.size, used.sum()), np.nan)))
            filled[-1][1][:, kept[used]] = values
        return self._frame(filled, np.flatnonzero(used) if index is None else index[used])

    params = _for_each("params", _by_coefficient)
    standard_error = _for_each("standard_error", _by_coefficient)
    statistic = _for_each("statistic", _by_coefficient)
    df = _for_each("df", _by_coefficient)
    pvalue = _for_each("pvalue", _by_coefficient)
    fitted = _for_each("fitted", _by_row)
    residuals = _for_each("residuals", _by_row)
    leverage = _for_each("leverage", _by_row)
    cooks_distance = _for_each("cooks_distance", _by_row)
    sigma = _for_each("sigma", _by_response)
    r_squared = _for_each("r_squared", _by_response)
    adjusted_r_squared = _for_each("adjusted_r_squared", _by_response)
    loglik = _for_each("loglik", _by_response)
    aic = _for_each("aic", _by_response)
    aicc = _for_each("aicc", _by_response)
    bic = _for_each("bic", _by_response)
    n = _for_each("n", _count)
    n_omitted = _for_each("n_omitted", _count)
    df_residual = _for_each("df_residual", _count)

    @property
    def qvalue(self) -> "pd.DataFrame":
        return _across_responses(self.pvalue)

    @property
    def covariance_type(self) -> str:
        return self._first.covariance_type

    @property
    def n_clusters(self) -> Any:
        return None if self._first.n_clusters is None else self._count(lambda m: m.n_clusters)

    @property
    def n_parameters(self) -> int:
        return self._first.n_parameters

    def interval(self, confidence_level: float = 0.95) -> Interval:
        """The t interval of each coefficient and response."""
        ends = self._of_parts(lambda model: model.interval(confidence_level))
        index = self._first._design.labels.rename("coefficient")
        return Interval(*(self._frame([(at, v[k]) for at, v in ends], index) for k in range(2)))

    def _long(self, columns: dict[str, Any], rows: "pd.Index") -> "pd.DataFrame":
        """From tables of rows by responses."""
        import pandas as pd

        count, size = len(self), len(rows)
        codes = np.repeat(np.arange(count), size), np.tile(np.arange(size), count)
        index = pd.MultiIndex([self.responses, rows], codes, names=["response", rows.name])
        return pd.DataFrame({name: np.ravel(v, "F") for name, v in columns.items()}, index)

    def summary(self, confidence_level: float = 0.95) -> "pd.DataFrame":
        """Each response's `LinearModel.summary` in turn, and the `qvalue` of each coefficient."""
        columns = summary_columns(self, confidence_level)
        columns["qvalue"] = _across_responses(columns["pvalue"])
        return self._long(columns, columns["estimate"].index)

    def f_test(self, term: Any = None) -> FTestResult:
        """`LinearModel.f_test`, with a statistic and a p-value for each response."""
        tests = self._models.each(lambda model: model.f_test(term)).parts
        first, statistic = tests[0][1], self._series([(at, t.statistic) for at, t in tests])
        df = first.df[1] if self._shares_rows else self._series([(at, t.df[1]) for at, t in tests])
        return replace(first, statistic=statistic, df=(first.df[0], df))

    def anova(self) -> "pd.DataFrame":
        """Each response's `LinearModel.anova` in turn, but with q-values across the responses."""
        import pandas as pd

        terms = pd.Index(list(self._first._design.terms.places), name="term", tupleize_cols=False)
        tests = [self.f_test([term]) for term in terms]
        tables = [test.summary().assign(qvalue=test.qvalue) for test in tests]
        names = ["statistic", "df", "df_residual", "pvalue", "qvalue"]
        return self._long({name: np.array([t[name] for t in tables]) for name in names}, terms)

    def predict(
        self,
        data: Any = None,
        *,
        interval: Literal["confidence", "prediction"] | None = None,
        confidence_level: float = 0.95,
        weights: Any = None,
    ) -> "pd.DataFrame":
        """`LinearModel.predict`, as a table of rows by responses.

        With an ``interval`` there are three such tables, under ``mean``, ``low`` and ``high``.
        """
        import pandas as pd

        found = self._models.each(lambda m: m._predicted(data, interval, confidence_level, weights))
        if len(found.parts) < len(self._models.parts):
            raise ValueError("the responses have different rows; give a weight for each of data's")

        def table(k: int) -> "pd.DataFrame":
            parts = [(at, both[k]) for at, both in found.parts]
            return self._on_rows(parts) if data is None else self._frame(parts, index_of(data))

        mean = table(0)
        if interval is None:
            return mean
        margin = table(1).to_numpy()
        return pd.concat({"mean": mean, "low": mean - margin, "high": mean + margin}, axis=1)

    def permutation_test(
        self,
        term: Any,
        *,
        strata: Labels | None = None,
        cluster: Labels | None = None,
        n_resamples: float = 9999,
        alternative: Alternative | None = None,
        two_sided: TwoSided = "doubled",
        stop_at: float | None = None,
        stop_after: int | None = None,
        keep: bool | None = None,
        rng: Seed = None,
        executor: Any = None,
        progress: bool | None = None,
    ) -> "NullTestResult":
        """`LinearModel.permutation_test` of each response, with the same rearrangements for all.

        ``adjusted_pvalue`` holds the family-wise error by step-down max-T, or by Holm's method if
        the responses have different rows or ``stop_after`` is given.

        References
        ----------
        Westfall and Young (1993), Resampling-based multiple testing, Wiley.
        """
        from quincunx.resampling.permutation.running import Run

        run = Run.checked(n_resamples, keep, stop_at, None, Runner(executor, progress), stop_after)
        given = (term, strata, cluster, alternative, two_sided, run, key_from(rng))
        names = None if isinstance(self._models.names, range) else tuple(self)
        if self._shares_rows:
            return self._first._permuted(*given, names)
        tests = self._models.each(lambda model: model._permuted(*given)).parts
        about = Outcomes((len(self),), names, int(self.n_omitted.max()))
        return tests[0][1].joined(tests, about)

    def _for_one(self, what: str) -> str:
        name = self._models.names[self._models.parts[0][0][0]]
        return f"{what} is for one response; pick it first, as in models[{name!r}]"

    @property
    def not_comparable(self) -> str:
        return self._for_one("a likelihood")

    def bootstrap(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refused: use ``models[name].bootstrap()``."""
        raise TypeError(f"{self._for_one('the bootstrap')}.bootstrap()")

    def plot(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refused: use ``models[name].plot()``."""
        raise TypeError(f"{self._for_one('a plot')}.plot()")

    @property
    def covariance(self) -> NoReturn:
        raise AttributeError(f"{self._for_one('the covariance')}.covariance")

    def __repr__(self) -> str:
        first, count = self._first, len(self)
        table = self.summary().to_string(float_format="{:.4g}".format, max_rows=20, min_rows=12)
        rows = first._rows_in_words() if self._shares_rows else "each on its own observed rows"
        lines = [
            f"Linear models of {count:,} response{'s' * (count > 1)} ({rows}, "
            f"{self.covariance_type} standard errors)",
            *(f"  {line}".rstrip() for line in table.splitlines()),
        ]
        omitted = first.n_omitted * self._shares_rows
        return "\n".join(lines + first._notes() + self._footnotes(0, omitted))
