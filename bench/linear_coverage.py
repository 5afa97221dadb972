"""Coverage of a linear model's 95% intervals, and level of its permutation tests.

Run it with ``python -m bench.linear_coverage``.
"""

import warnings

from tests.linear import test_permutation_designs as designs
from tests.linear.test_corrected import clustered, covered, fifteen_rows, high_leverage, treated

TRIALS = 2000
DESIGNS = {
    "40 rows, x log-normal, noise in proportion to x": high_leverage,
    "15 such rows": fifteen_rows,
    "15 rows, x and noise normal": lambda rng: (*rng.normal(size=(2, 15)), None),
    "4 clusters of 10 rows": clustered([10] * 4),
    "10 clusters of 2 to 60 rows": clustered([2, 2, 3, 3, 5, 5, 8, 10, 30, 60]),
    "8 clusters of 3 to 30 rows, with fixed effects": clustered([3, 4, 5, 6, 8, 10, 15, 30], True),
    "3 treated clusters of 6": treated(3, 6),
    "3 treated clusters of 40": treated(3, 40),
    "2 treated clusters of 40": treated(2, 40),
}
TESTS = {
    "6 strata of 2 to 8 rows, which move the term and a covariate": designs.confounded_blocks,
    "4 treated of 12 clusters of 1 to 30 rows, in 2 strata": designs.unequal_plots_in_blocks,
    "14 clusters of 2 to 12 rows, a term that follows a covariate": designs.confounded_clusters,
    "10 clusters of 3 to 20 rows, each with its own slope": designs.slopes_that_differ,
    "15 clusters of 5 rows and one of 100, a term within them": designs.one_large_cluster,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print('| design | `"rows"` | `"wild"` |\n| --- | ---: | ---: |')
    for name, make in DESIGNS.items():
        rates = (100 * covered(make, scheme, TRIALS) / TRIALS for scheme in ("rows", "wild"))
        print("| {} | {:.1f}% | {:.1f}% |".format(name, *rates))
    print("\n| design | rejected |\n| --- | ---: |")
    for name, make in TESTS.items():
        print(f"| {name} | {100 * designs.rejections(make, TRIALS) / TRIALS:.1f}% |")
