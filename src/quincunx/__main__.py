"""``python -m quincunx``: a short tour, or with ``--compile`` the filling of the cache."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import quincunx as qx
from quincunx.jit.compile import JIT_ENABLED


def show(question: str, job: Callable[[], Any]) -> None:
    print(f"\n{question}", flush=True)
    times = []
    for _ in range(3):
        began = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - began)
    print(answer)
    print(f"  [{1e3 * min(times):.2f} ms; the first call took {times[0]:.1f} s]")


def tour() -> None:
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


def fill_cache() -> None:
    from quincunx.compiling import filling

    if not JIT_ENABLED:
        sys.exit("NUMBA_DISABLE_JIT is set, so nothing can be compiled.")
    folder = filling.destination()
    print(f"Compiling every kernel into {folder}", flush=True)
    try:
        filling.fill(folder)
    except OSError as error:
        sys.exit(f"The cache cannot be written: {error}. Set NUMBA_CACHE_DIR to a folder that can.")
    print("The cache is full.")


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("python -m quincunx", description="A short tour of quincunx.")
    parser.add_argument(
        "--compile", action="store_true", help="instead, compile every kernel into the disk cache"
    )
    if parser.parse_args(arguments).compile:
        fill_cache()
    else:
        tour()


if __name__ == "__main__":
    main(sys.argv[1:])
