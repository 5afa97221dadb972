"""When a study's verdict is settled.

A p-value only rises with the count of extreme arrangements. So a test that reaches the least count
at which it cannot reject may stop there, with exactly the verdict of the full test.
"""

import math

REJECTED, UNDEFINED, EXACT = range(3)  # the rows of a table of verdicts


def deciding_count(arrangements: int, tail: str, significance: float, exact: bool = False) -> int:
    """The fewest extreme arrangements with which a test does not reject."""
    sides, total = 2 if tail == "doubled" else 1, arrangements + (not exact)
    count = int(significance * total / sides) + 1
    while sides * (count / total) > significance:  # the p-value of one fewer, rounded as it is
        count -= 1
    if exact:  # the data's own arrangement is among those counted
        return count + 1
    if not count:
        raise ValueError(
            f"with n_resamples={arrangements:,} no p-value is below {sides / total:.3g}, so no "
            f"study could reach significance={significance:g}; try "
            f"n_resamples={math.ceil(10 * sides / significance) - 1}"
        )
    return count
