"""Tables of groups, and their bootstrap as a batch beside a loop."""

import warnings

import numpy as np
import pandas as pd

import quincunx as qx
from quincunx.resampling.bootstrap import api, batched


def table(sizes, seed=0):
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    n, kind = site.size, site % 8
    x = np.select(
        [kind == 1, kind == 2, kind == 3, site == 4],
        [rng.integers(0, 2, n), 1e9 + rng.normal(size=n), rng.integers(0, 4, n), 2.5],
        rng.gamma(2, size=n),
    )
    arm, cluster = rng.integers(0, 2, n), rng.integers(0, 8, n)
    frame = pd.DataFrame({"site": site, "x": x, "y": x * (kind != 2) + rng.normal(size=n)})
    frame["arm"], frame["stratum"], frame["cluster"] = arm, cluster % 3 * (site != 5), cluster
    frame["apart"] = cluster + 8 * arm * (site % 2)  # in every other site no cluster has both arms
    frame["gaps"], frame["holes"] = (frame[v].mask(rng.random(n) < 0.1) for v in "xy")
    frame["truth"], frame["guess"] = rng.integers(0, 2, (2, n))
    frame["grade"], frame["mark"] = rng.integers(0, 3 + site % 9, (2, n))
    return frame.sample(frac=1, random_state=0)


DATA = table([20, 30, 25, 40, 9, 12, 1, 2, 3, 70, 4, 3, 12, 30, 1, 5, 64, 130, 20, 20])


def answer(data, statistic, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = qx.bootstrap(data, statistic, by="site", n_resamples=150, rng=1, **options)
    return results, [str(w.message) for w in caught if w.category is qx.QuincunxWarning]


def same_as_loop(monkeypatch, statistic, data=DATA, **options):
    seen, columns = [], batched.BatchedBootstrap.columns

    def spy(self, samples, keys, runner):
        seen.append(len(keys))
        return columns(self, samples, keys, runner)

    monkeypatch.setattr(batched.BatchedBootstrap, "columns", spy)
    batch, said = answer(data, statistic, **options)
    assert sum(seen) > len(batch) / 2
    monkeypatch.setattr(api.BatchedBootstrap, "of", lambda job, pilots: None)
    loop, expected = answer(data, statistic, **options)
    pd.testing.assert_frame_equal(batch.summary(), loop.summary(), check_exact=True)
    assert (said, batch.failures, list(batch)) == (expected, loop.failures, list(loop))
    for label in list(loop)[1:4]:
        assert repr(batch[label]) == repr(loop[label])
        ours, theirs = (found[label].bootstrap_distribution for found in (batch, loop))
        np.testing.assert_array_equal(ours, theirs)


def variation(x):
    return {"cv": x.std() / x.mean(), "above": x[x > 1].mean()}
