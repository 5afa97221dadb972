"""The text of a formula: its terms, the columns that they use, and the caller's names."""

import ast
import builtins
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS

_RESPONSES_OF_R = {
    "cbind": "the successes alone as the response, and give the trials as n=",
    "Surv": "the time alone as the response, and mark the rows with no event by right_censored=",
}
# Elsewhere whole numbers become floats, since powers and products of integers overflow silently.
_NEEDS_OWN_TYPE = re.compile(r"\bC\(|[&|~]")
_QUOTED = re.compile(r"`([^`]*)`|\bQ\(['\"](.*?)['\"]\)")


class Side(NamedTuple):
    """One side of a formula.

    Attributes
    ----------
    terms : formulaic's, in the order of their columns.
    wanted : the columns that they use, with whether each must keep its type.
    borrowed : the caller's variables and functions that they use.
    """

    terms: tuple[Any, ...]
    wanted: Mapping[str, bool]
    borrowed: Mapping[str, Any]

    @property
    def column(self) -> str | None:
        """The column's name, if it is nothing more."""
        factors = [factor for term in self.terms for factor in term.factors]
        is_column = len(factors) == 1 and factors[0].eval_method.value == "lookup"
        return str(factors[0].expr) if is_column else None


def _names_in(expression: str) -> list[tuple[str, bool]]:
    """The free names of a Python expression, with whether each is called.

    Formulaic's own list runs parts of the expression, and omits a column called ``scale``.
    """
    quoted = [(ticked or named, False) for ticked, named in _QUOTED.findall(expression)]
    nodes = list(ast.walk(ast.parse(_QUOTED.sub("()", expression).strip(), mode="eval")))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    return quoted + [(node.id, node in called) for node in names if node.id not in bound]


def _side(terms: tuple[Any, ...], available: Sequence[Any], caller: Mapping[str, Any]) -> Side:
    columns: dict[str, bool] = {}
    borrowed = {}
    for factor in (factor for term in terms for factor in term.factors):
        if (method := factor.eval_method.value) == "lookup":
            columns.setdefault(factor.expr, False)
        if method != "python":
            continue
        own_type = bool(_NEEDS_OWN_TYPE.search(factor.expr))
        for name, is_called in _names_in(factor.expr):
            if name in available and not is_called:
                columns[name] = columns.get(name, False) or own_type
            elif name in TRANSFORMS and not (is_called and callable(caller.get(name))):
                continue
            elif name in caller and not hasattr(caller[name], "columns"):
                borrowed[name] = caller[name]
            elif is_called and name == "offset":
                raise ValueError(
                    f"{factor.expr} is no term; qx.fit takes it as "
                    f"offset={factor.expr.removeprefix('offset(').removesuffix(')')!r}"
                )
            elif is_called and name in _RESPONSES_OF_R:
                raise ValueError(f"{factor.expr} is R's; in qx.fit write {_RESPONSES_OF_R[name]}")
            elif not (is_called or hasattr(builtins, name)):
                columns[name] = False  # reported as a misspelt column
    return Side(terms, columns, borrowed)


def variables_of(terms: Iterable[Any], columns: Iterable[str]) -> list[str]:
    """Those of the columns that these terms use."""
    available = list(columns)
    return [name for name in _side(tuple(terms), available, {}).wanted if name in available]


@functools.lru_cache(maxsize=128)
def _terms(text: str, others: tuple[str, ...]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    try:
        formula = Formula(text, _context={"__formulaic_variables_available__": list(others)})
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0]
        reason += " There are no random effects; see cluster=." * ("Operator `|`" in reason)
        if reason.startswith("Missing operator"):
            reason += " A column whose name has spaces needs backticks, as in `body mass`."
        raise ValueError(f"the formula {text!r} cannot be read: {reason}") from None
    if not hasattr(formula, "lhs") or isinstance(formula.rhs, tuple) or len(formula.lhs) != 1:
        hint = "; write arithmetic inside I(), and for successes of trials use n=" * (
            "~" in text and "/" in text.partition("~")[0]
        )
        raise ValueError(f"the formula {text!r} must have the form 'response ~ terms'{hint}")
    return tuple(formula.lhs), tuple(formula.rhs)


def parse(
    text: str, available: Sequence[Any], caller: Mapping[str, Any], reserved: Iterable[Any] = ()
) -> tuple[Side, Side]:
    """The response and the terms. A dot stands for the other columns, but those ``reserved``."""
    others = (name for name in available if isinstance(name, str) and name not in reserved)
    left, right = _terms(text, tuple(others) if "." in text else ())
    return _side(left, available, caller), _side(right, available, caller)
