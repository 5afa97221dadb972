"""The terms whose columns are made without formulaic, which takes milliseconds for any formula.

Their variables are columns of data, ``C`` of a column, or arithmetic on columns of numbers. Each
term also comes after the terms that are left when one of its factors is struck out. Every factor
then loses its first level, and the term's columns are products, in formulaic's order.
"""

import ast
import functools
import math
import operator
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.data.columns import Column
from quincunx.data.formulas.coding import refuse_levels
from quincunx.data.formulas.columns import own_values
from quincunx.data.formulas.parsing import Side
from quincunx.data.numbers import to_floats
from quincunx.data.rows import Rows

CONSTANT = "1"
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Any] = {
    "I": operator.pos,
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "exp")},
    **{
        f"np.{name}": getattr(np, name)
        for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
    },
}
_CENTRED = "center", "scale"


class Variable(NamedTuple):
    """
    Attributes
    ----------
    text : as the formula has it.
    tree : a column's name, a number, or a function and the trees of its arguments.
    levels : those of a factor, in order.
    is_fitted : whether the tree holds a centre or a scale of the fitted rows.
    """

    text: str
    tree: Any
    levels: Sequence[Any] | None = None
    is_fitted: bool = False

    def names(self) -> list[str]:
        if self.levels is None:
            return [self.text]
        return [f"{self.text}[T.{level}]" for level in self.levels[1:]]


Product = tuple[Variable, ...]


@functools.lru_cache(maxsize=512)
def _parsed(text: str) -> tuple[str, Any, set[str], set[str]] | None:
    """Any outer ``C``, ``center`` or ``scale``; the tree inside; its columns and its functions."""
    columns, called = set[str](), set[str]()

    def tree(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                columns.add(name)
                return name
            case ast.Constant(int() | float() as number):
                return np.float64(number)
            case ast.BinOp(left, sign, right):
                return _OPERATORS[type(sign)], tree(left), tree(right)
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)], tree(operand)
            case ast.Call(function, [argument], []):
                called.add((name := ast.unparse(function)).partition(".")[0])
                return _FUNCTIONS[name], tree(argument)
        raise KeyError(node)

    try:
        match node := ast.parse(text, mode="eval").body:
            case ast.Call(ast.Name(outer), [argument], []) if outer in ("C", *_CENTRED):
                return outer, tree(argument), columns, called | {outer}
        return "", tree(node), columns, called
    except (KeyError, SyntaxError, OverflowError):
        return None


def _values(tree: Any, rows: Rows) -> Any:
    if type(tree) is tuple:
        return tree[0](*(_values(argument, rows) for argument in tree[1:]))
    if not isinstance(tree, str):
        return tree
    found = rows.columns[tree,]
    if found.levels is None:
        return found.values.astype(np.float64, copy=False)
    return to_floats(found.decoded(), found.name)


def _variable(factor: Any, side: Side, rows: Rows, levels: Mapping[str, Any]) -> Variable | None:
    text, method, wanted = factor.expr, factor.eval_method.value, side.wanted
    if method == "lookup":
        return None if wanted[text] else Variable(text, text, levels.get(text))
    if method != "python" or (parsed := _parsed(text)) is None:
        return None
    outer, tree, columns, called = parsed
    is_shadowed = any(name in wanted or name in side.borrowed for name in called)
    if is_shadowed or not columns or not columns <= wanted.keys():
        return None
    if outer == "C":
        if not isinstance(tree, str):
            return None
        own = levels.get(tree) or np.unique(own_values(rows.columns[tree,].values)).tolist()
        return Variable(text, tree, own)
    if any(wanted[name] or name in levels for name in columns):
        return None
    if outer:
        tree = operator.sub, tree, _values(tree, rows).mean()
    if outer == "scale":
        spread = np.sqrt(np.square(_values(tree, rows)).sum() / (rows.size - 1))
        tree = operator.truediv, tree, spread
    return Variable(text, tree, None, bool(outer))


@np.errstate(all="ignore")
def direct_terms(
    terms: Mapping[str, Any], side: Side, rows: Rows, levels: Mapping[str, Any]
) -> dict[str, Product]:
    """The variables of each such term, unless it shares one with a term that formulaic codes."""
    variables: dict[str, Any] = {}
    found, earlier, elsewhere = dict[str, Product](), set[frozenset[str]](), set[str]()
    for text, term in terms.items():
        factors = () if text == CONSTANT else term.factors
        for factor in factors:
            if factor.expr not in variables:
                variables[factor.expr] = _variable(factor, side, rows, levels)
        own = frozenset(texts := [factor.expr for factor in factors])
        parts = tuple(map(variables.__getitem__, texts))
        if all(v and (v.levels is None or own - {v.text} in earlier) for v in parts):
            found[text] = parts
        else:
            elsewhere |= own
        earlier.add(own)
    while shared := elsewhere and [t for t in found if elsewhere & {v.text for v in found[t]}]:
        elsewhere.update(v.text for text in shared for v in found.pop(text))
    return found


def width_of(parts: Product) -> int:
    return math.prod(len(v.levels) - 1 for v in parts if v.levels is not None)


def names_of(parts: Product) -> list[str]:
    """The first variable's levels change fastest."""
    return [":".join(names[::-1]) for names in product(*(v.names() for v in parts[::-1]))]


def _codes(variable: Variable, found: Column) -> Array:
    """Each row's column among a factor's own, or -1 for its first level."""
    labels, codes = found.levels, found.values
    if labels is None:
        labels, codes = np.unique(own_values(codes), return_inverse=True)
        labels = labels.tolist()
    known = {level: code for code, level in enumerate(variable.levels or (), -1)}
    recoded = np.array([known.get(label, -2) for label in labels], np.int64)[codes]
    if recoded.min() < -1:
        refuse_levels(variable.text, [labels[i] for i in np.unique(codes[recoded < -1])])
    return np.asarray(recoded)


@np.errstate(all="ignore")
def fill(
    matrix: Array, terms: Mapping[str, Product], places: Mapping[str, Sequence[int]], rows: Rows
) -> None:
    """Write these terms' columns to their places in a design matrix."""
    known: dict[str, Any] = {}
    for text, parts in terms.items():
        numbers: Any = None
        column, stride = None, 1
        for variable in parts:
            if (own := known.get(variable.text)) is None:
                own = known[variable.text] = (
                    _values(variable.tree, rows)
                    if variable.levels is None
                    else _codes(variable, rows.columns[variable.tree,])
                )
            if variable.levels is None:
                numbers = own if numbers is None else numbers * own
                continue
            if column is not None:
                own = np.where((column < 0) | (own < 0), -1, column + stride * own)
            column, stride = own, stride * (len(variable.levels) - 1)
        block = matrix[places[text][0] :][:stride]
        if column is None:
            block[0] = 1.0 if numbers is None else numbers
        else:
            block[:] = np.arange(stride)[:, None] == column
            if numbers is not None:
                block *= numbers
