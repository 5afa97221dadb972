"""From the line in which a user states a family model to the model itself."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from quincunx.arrays import Array, count
from quincunx.data.columns import Column, read_numbers, read_variable
from quincunx.data.counts import occurring_rows, read_counts
from quincunx.data.frames import column, column_names, name_of
from quincunx.data.groups import Groups, read_grouping
from quincunx.data.options import omits_missing, suggestion
from quincunx.data.origin import origin_of, rows_lost
from quincunx.data.rows import Rows
from quincunx.distributions.base import Distribution
from quincunx.distributions.families.binomial import Binomial
from quincunx.distributions.family import family_of
from quincunx.distributions.parameters import domains_of
from quincunx.models.censoring import censor, read_censoring, require_both_limits
from quincunx.models.counted import counted_rows
from quincunx.models.curve import Curve, split_arguments
from quincunx.models.family import FamilyModel
from quincunx.results.base import brief

if TYPE_CHECKING:
    from quincunx.models.regression.formulas import Formulas

_BY_DESIGN = "fit the rows first, and then give it to the fit's .bootstrap()"
# Keywords that other calls or other programs take.
_INSTEAD = {
    "weights": "for rows that occur several times use counts=, for a binomial's trials n=, and "
    "for precisions qx.linear_model",
    "cluster": _BY_DESIGN,
    "strata": _BY_DESIGN,
    "event": "mark the rows that had none, as in right_censored=df['event'] == 0",
    "exposure": "give its logarithm as an offset, as in offset='np.log(years)'",
}


def _check_family(family: Any, given: Mapping[str, Any]) -> None:
    if isinstance(family, Distribution):
        name = type(family).__name__
        raise TypeError(
            f"family is {family!r} but must be the class itself, qx.{name}; give the parameters "
            "that are known as keywords"
        )
    if isinstance(family, str) and "~" in family:
        raise TypeError(f"the family comes first, as in qx.fit(qx.Poisson, {family!r}, data)")
    if not (isinstance(family, type) and issubclass(family, Distribution)):
        raise TypeError(
            f"family is {family!r} but must be a family such as qx.Normal; for your own "
            "log-likelihood use Likelihood.from_function"
        )
    if not family._has_likelihood:
        raise TypeError(f"{family.__name__} has too many parameters to be given a likelihood")
    domains = domains_of(family)
    for name in given:
        if name not in domains:
            if name in _INSTEAD:
                raise TypeError(f"a likelihood takes no {name}; {_INSTEAD[name]}")
            raise TypeError(
                f"{name} is not a parameter of {family.__name__}, which has {', '.join(domains)}"
                + suggestion(name, domains)
            )
    for parameter in family.parameters:
        if parameter.given and given.get(parameter.name) is None and family is not Binomial:
            _refuse_without(family, parameter.name)


def _refuse_without(family: Any, name: str) -> NoReturn:
    raise TypeError(
        f"{family.__name__} needs {name}, which is not estimated; give {name}= a number, an array "
        "or a column name"
    )


class Statement:
    """A family, its data and what is said of its parameters, checked and read once.

    Parameters
    ----------
    censoring : the keywords ``right_censored``, ``left_censored`` and ``upper``.
    options : the keywords ``link`` and ``offset``.
    caller : the user's frame, whose names a formula may use.
    by : that keyword, since a dot in a formula leaves out the columns that keywords name.
    """

    formulas: "Formulas | None" = None

    def __init__(
        self,
        family: Any,
        x: Any,
        data: Any,
        nan_policy: str,
        given: Mapping[str, Any],
        counts: Any = None,
        censoring: tuple[Any, Any, Any] = (None, None, None),
        options: tuple[Any, Any] = (None, None),
        caller: FrameType | None = None,
        by: Any = None,
    ) -> None:
        _check_family(family, given)
        if type(x).__name__ == "CensoredData":
            raise TypeError(
                "x is SciPy's CensoredData, but must hold the values themselves; mark the limits "
                "among them with right_censored= or left_censored=, or give intervals with upper="
            )
        self.omit = omit = omits_missing(nan_policy)
        self.is_censored = not (censoring[0] is censoring[1] is censoring[2] is None)
        self.family = family
        self.available = () if data is None else tuple(column_names(data))
        stated, texts = {}, {}
        for name, value in {"x": x, **given}.items():
            if value is not None or name == "x":
                stated[name] = value
            if isinstance(value, str) and "~" in value and value not in self.available:
                texts[name] = value
        if "x" not in texts and not options[0] is options[1] is None:
            raise TypeError(
                f"{'offset' if options[0] is None else 'link'} needs a formula for the response, "
                "such as 'y ~ 1'"
            )
        if texts:
            from quincunx.models.regression.formulas import Formulas

            named = [v for v in (*stated.values(), counts, *censoring, by) if isinstance(v, str)]
            table = data, self.available
            self.formulas = found = Formulas(family, stated, texts, table, options, named, caller)
            stated = {name: value for name, value in stated.items() if name not in texts}
            x = found.label if found.quantity else x
            stated = {"x": x, **stated} if found.response else stated
        unnamed = "response" if "x" in self.available else "x"
        self.label = x if isinstance(x, str) else name_of(x, unnamed)
        columns = self._read(stated, data, has_upper=censoring[2] is not None)
        if self.formulas:
            columns |= self.formulas.columns
        if self.is_censored:
            columns |= read_censoring(family, data, *censoring)
            if "x" in stated:
                require_both_limits(columns[self.descriptions["x"]], columns)
            elif censoring[2] is not None:
                raise ValueError(
                    f"upper was given, but the response {self.label} is computed and upper would "
                    "not be; make a column of each limit first, or use LogNormal in place of a log"
                )
        if counts is not None:
            columns["counts"] = read_counts(counts, data)
        self.columns, self.rows = columns, occurring_rows(columns, omit)
        self.origin = origin_of(data, columns)

    def _read(self, stated: Mapping[str, Any], data: Any, has_upper: bool) -> dict[Any, Column]:
        """Sort what was stated into constants, columns and functions, and read the columns."""
        self.constants: dict[str, Any] = {}
        self.sources: dict[str, str] = {}
        self.functions: dict[str, tuple[Any, tuple[str, ...], tuple[str, ...]]] = {}
        self.descriptions, columns = {"x": self.label}, {}
        for name, value in stated.items():
            text = name
            if name != "x" and callable(value):
                labels, parameters = split_arguments(value, name, self.available)
                self.functions[name] = value, labels, parameters
                for label in labels:
                    text = f"column {label!r}"
                    columns[text] = read_variable(column(data, label, name), text)
                continue
            if isinstance(value, str):
                if data is None:
                    raise TypeError(f"{name} is {value!r}, a column name, so data= is needed")
                self.sources[name], text = value, f"{name} (column {value!r})"
                value = column(data, value, name)
            elif name != "x" and (isinstance(value, int | float) or not np.ndim(value)):
                self.constants[name] = domains_of(self.family)[name].check(value)
                continue
            self.descriptions[name] = text
            try:
                columns[text] = read_numbers(value, text, may_be_infinite=has_upper and name == "x")
            except TypeError as error:
                if name == "x" and self.family is Binomial and self.formulas:
                    outcome = f"I({self.label} == 'yes')"
                    raise TypeError(f"{error}, or name the success, as in {outcome}") from None
                raise
        return columns

    def groups(self, by: Any) -> Groups:
        """The groups of `rows`. One whose rows all have a count of 0 does not occur."""
        names, labels = read_grouping(by, "by", self.origin.table, self.origin.size)
        rows = occurring_rows({**self.columns, Groups: labels}, self.omit)
        if "counts" not in self.columns:
            return Groups.of(names, [labels])
        codes = rows[Groups]
        present = np.unique(codes[codes >= 0])
        levels = [labels.levels[code] for code in present.tolist()]
        labels = labels._replace(values=np.where(codes < 0, -1, present.searchsorted(codes)))
        groups = Groups.of(names, [labels._replace(levels=levels)])
        return replace(groups, n_omitted=rows_lost(rows, rows.take(np.flatnonzero(codes >= 0))))

    def model(self, subset: Array | None = None) -> FamilyModel:
        """The model of all the rows, or of some."""
        stated = self.rows if subset is None else self.rows.take(subset)
        rows = stated.require_some()
        if self.formulas:
            matrices, rows = self.formulas.evaluate(rows, self.omit)
        n_omitted = 0 if rows is stated else rows_lost(stated, rows)
        curves = self._curves(rows) if self.functions else {}
        if (
            "counts" in rows.columns
            and (counted := counted_rows(rows, curves.values())) is not rows
        ):
            rows, curves = counted, self._curves(counted)
            if self.formulas:
                matrices, rows = self.formulas.evaluate(rows, self.omit)
        family, known, note = self.family, self.constants.copy(), ""
        for name, text in self.descriptions.items():
            known[name] = rows[text]
            if name != "x" and not (inside := domains_of(family)[name].contains(rows[text])).all():
                requirement = domains_of(family)[name].requirement
                raise ValueError(f"{self._shown(rows, name, ~inside)} but must be {requirement}")
        x = known.pop("x")
        if family is Binomial and not ("n" in known or "n" in self.functions):
            if (x > 1).any():
                _refuse_without(family, "n")
            known["n"] = np.float64(1)
        if self.is_censored:
            family, x, limited, note = censor(family, x, known, rows, self.descriptions["x"])
            known |= limited
        if not family._gives_any_number:
            self._require_support(family, x, known, rows)
        sources = self.sources.copy()
        sources.pop("x", None)
        if self.formulas:
            model: FamilyModel = self.formulas.model(
                family, x, known, sources, curves, matrices, rows
            )
        else:
            model = FamilyModel(family, x, known, sources, curves, rows.get("counts"))
        model.n_omitted, model.available = n_omitted, self.available
        model.origin = self.origin if rows.taken is None else self.origin.take(rows.taken)
        model.label, model.summed.is_in_support = self.label, True
        said = self.formulas.described() if self.formulas else {}
        parts = self.constants, self.functions, self.descriptions, self.sources
        model.describe = functools.partial(_title, self.label, self.family, *parts, said, note)
        return model

    def _require_support(self, family: Any, x: Array, known: Mapping[str, Any], rows: Rows) -> None:
        outside = family_of(family).outside_support(x, **known)
        if count(outside):
            row = int(outside.argmax())
            beside = [
                f"{name} is {np.broadcast_to(v, x.shape)[row]:g}"
                for name, v in known.items()
                if not name.startswith("_")
            ]
            rule = f"its values must each be {self.family.support.requirement}"
            if "n" in known and 0 < x[row] < 1:
                rule += ", the successes of n= trials (for bare proportions use qx.BetaProportion)"
            elif self.family.support.contains(x[row]):
                rule = f"there {', '.join(beside)}"
            raise ValueError(
                f"{self._shown(rows, 'x', outside)}, which {self.family.__name__} cannot produce: "
                f"{rule}; correct such rows ({outside.sum():,} of {x.size:,}), or change family"
            )

    def _curves(self, rows: Rows) -> dict[str, Curve]:
        curves = {}
        for name, (function, labels, free) in self.functions.items():
            columns = {label: rows.columns[f"column {label!r}"].decoded() for label in labels}
            curves[name] = Curve(function, name, columns, free, rows.size)
        return curves

    def _shown(self, rows: Rows, name: str, wrong: Array) -> str:
        row, text = int(wrong.argmax()), self.descriptions[name]
        value = str(rows[text][row]).removesuffix(".0")  # 0.07 * 100 must not show as 7
        return f"{text} holds {value} in row {rows.positions[row]}"


def _title(
    label: str,
    family: Any,
    constants: Mapping[str, Any],
    functions: Mapping[str, Any],
    columns: Mapping[str, str],
    sources: Mapping[str, str],
    formulas: Mapping[str, str],
    note: str,
) -> str:
    said = {}
    for name in domains_of(family):
        if name in functions:
            _, labels, free = functions[name]
            said[name] = f"{name}=f({', '.join(labels + free)})"
        elif name in constants:
            said[name] = f"{name}={brief(constants[name])}"
        elif name in columns:
            said[name] = f"{name}={sources.get(name, '[...]')}"
        else:
            said[name] = name
    return f"{label} ~ {family.__name__}({', '.join({**said, **formulas}.values())}){note}"
