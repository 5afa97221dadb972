"""Distances in the forms that users hold them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import squareform

import quincunx as qx
from tests.resampling.distances import naive

A, B = naive.distances(8, 1), naive.distances(8, 2)
IDS, GROUPS, STRATA = list("hbcaefgd"), np.array(list("xxyxyyxy")), np.arange(8) // 4
SHUFFLE = [3, 0, 7, 1, 6, 2, 5, 4]


def framed(matrix, ids=IDS):
    return pd.DataFrame(matrix, ids, ids)


def of_skbio(matrix, ids=IDS, **options):
    return pytest.importorskip("skbio").DistanceMatrix(matrix, ids, **options)


def read_only(matrix):
    return np.broadcast_to(matrix, matrix.shape)


FORMS = {
    "condensed": squareform,
    "lists": np.ndarray.tolist,
    "by columns": np.asfortranarray,
    "read-only": read_only,
    "frame": framed,
    "columns in another order": lambda m: framed(m).iloc[:, SHUFFLE],
    "header read as text": lambda m: pd.DataFrame(m, range(1, 9), [str(i + 1) for i in range(8)]),
    "nullable": lambda m: framed(m).astype("Float64"),
    "polars": lambda m: pytest.importorskip("polars").DataFrame(m, IDS),
    "scikit-bio": of_skbio,
    "scikit-bio, condensed": lambda m: of_skbio(m, condensed=True),
    "rounded unevenly": lambda m: m * (1 + 1e-15 * np.tri(8)) - 1e-16 * np.eye(8),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_answer(form):
    given = A.copy()
    assert repr(qx.permanova(FORMS[form](given), GROUPS)) == repr(qx.permanova(A, GROUPS))
    assert repr(qx.mantel(FORMS[form](given), B, rng=1)) == repr(qx.mantel(A, B, rng=1))
    assert_array_equal(given, A)


@pytest.mark.parametrize("labelled", [framed, of_skbio])
def test_labels_line_things_up(labelled):
    table = pd.DataFrame({"group": GROUPS, "block": STRATA}, IDS).iloc[SHUFFLE]
    table.loc["unmeasured"] = "z", 2
    expected = repr(qx.permanova(A, GROUPS, strata=STRATA))
    assert repr(qx.permanova(labelled(A), table.group, strata=table.block)) == expected
    assert repr(qx.permanova(labelled(A), dict(table.group), strata=[table.block] * 2)) == expected
    moved = labelled(B[np.ix_(SHUFFLE, SHUFFLE)], np.take(IDS, SHUFFLE).tolist())
    found = qx.mantel(framed(A), moved, strata=table.block)
    assert repr(found) == repr(qx.mantel(A, B, strata=STRATA))


def test_rows_that_are_only_numbered_match_in_their_own_order_or_not_at_all():
    groups = pd.Series(GROUPS)
    for matrix in (pd.DataFrame(A), of_skbio(A, None)):
        assert qx.permanova(matrix, groups).pvalue == qx.permanova(A, GROUPS).pvalue
        with pytest.raises(ValueError, match="only a numbering"):
            qx.permanova(matrix, groups.iloc[SHUFFLE])
    with pytest.raises(ValueError, match="only a numbering"):
        qx.permanova(framed(A), groups)
    with pytest.raises(ValueError, match="indexes differ"):
        qx.permanova(A, groups, strata=pd.Series(STRATA, SHUFFLE))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (framed(B, list("hbcaefgz")), "b lacks 'd', which a has"),
        (framed(B, list("hbcaefgg")), "more than one row labelled 'g'"),
        (framed(naive.distances(9), [*IDS, "z"]), "a lacks 'z', which b has"),
        (pd.DataFrame(B, IDS, list("hbcaefgz")), "header of b lacks 'd'"),
    ],
)
def test_labels_that_do_not_match_are_refused(other, message):
    with pytest.raises(ValueError, match=message):
        qx.mantel(framed(A), other)


def spoilt(value, *places):
    matrix = naive.distances(40)
    for place in places:
        matrix[place] = value
    return matrix


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (spoilt(np.nan, (2, 33)), r"nan at \(2, 33\)"),
        (spoilt(np.inf, (2, 33), (33, 2)), r"inf at \(2, 33\)"),
        (spoilt(np.nan, (39, 39)), r"nan at \(39, 39\)"),
        (spoilt(-1, (2, 33), (33, 2)), r"-1 at \(2, 33\).*negative"),
        (spoilt(9, (33, 2)), r"not symmetric.*9 at \(33, 2\)"),
        (framed(np.tril(A)), r"not symmetric.*0 at \('.', '.'\)"),
        (np.exp(-A), "similarities"),
        (np.ones(7), "condensed"),
        (np.ones((8, 3)), "must be square"),
        (np.zeros((2, 2)), "at least 3"),
    ],
)
def test_what_is_no_distance_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        qx.permanova(matrix, GROUPS)
    with pytest.raises(ValueError, match=message):
        qx.mantel(A, matrix)
