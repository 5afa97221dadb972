import numpy as np
import pytest

import quincunx as qx


def test_classes_that_floats_would_merge_are_refused():
    truth, prediction = 2**60 + np.array([[0, 1, 0, 1] * 5, [0, 0, 1, 1] * 5])
    with pytest.raises(ValueError, match=r"2\*\*53.*astype\(str\)"):
        qx.bootstrap((truth, prediction), "accuracy")
    as_text = truth.astype(str), prediction.astype(str)
    assert qx.bootstrap(as_text, "accuracy", n_resamples=999, rng=1).estimate == 0.5
