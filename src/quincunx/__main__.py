"""A short tour: ``python -m quincunx``."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import quincunx as qx


def show(question: str, job: Callable[[], Any]) -> None:
    print(f"\n{question}", flush=True)
    times = []
    for _ in range(3):
        began = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - began)
    print(answer)
    print(f"  [{1e3 * min(times):.2f} ms; the first call took {times[0]:.1f} s]")


def main() -> None:
    print("A tour of quincunx. Kernels compile the first time they run, and are then kept on disk.")
    males, females = qx.Normal(45, 6).rvs(200, rng=1), qx.Normal(43, 6).rvs(150, rng=2)
    show(
        "1. Bootstrap: how well do 200 simulated weights fix their mean?",
        lambda: qx.bootstrap(males, "mean", rng=1),
    )
    show(
        "2. Permutation test: do they differ from 150 others?",
        lambda: qx.permutation_test((males, females), "t", rng=1),
    )
    recaptures = qx.Likelihood(qx.Poisson, [5, 3, 4], rate=lambda N: 100 * 100 / N)
    show(
        "3. Likelihood grid: 100 animals are tagged, and catches of 100 hold 5, 3 and 4 of them.\n"
        "   How large is the population N?",
        lambda: recaptures.grid(N=np.arange(500, 10_001)),
    )
    chances = qx.Uniform(0, 1).rvs(1000, rng=3)
    show(
        "4. Gene flips: is the number of 1,000 genes that are on normal, over 10,000 people?",
        lambda: qx.gene_flips(chances, n_people=10_000, rng=1),
    )


if __name__ == "__main__":
    main()
