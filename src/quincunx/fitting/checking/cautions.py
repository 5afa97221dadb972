"""What a user must be told of a fit that is given all the same."""

from quincunx.arrays import Array
from quincunx.data.options import listed
from quincunx.errors import OverdispersionWarning, warn
from quincunx.fitting.checking.dispersion import overdispersion
from quincunx.fitting.maxima.tops import Peak
from quincunx.fitting.setup import Setup
from quincunx.fitting.spreads import unbounded_spread


def warn_of(setup: Setup, peak: Peak, higher: Array | None, in_group: bool) -> None:
    if higher is not None:
        cause = unbounded_spread(setup) or (
            f"the function is higher at {setup.shown(higher)} and has no maximum there; if such "
            "values make no sense, rule them out with bounds"
        )
        warn(f"this is a maximum, but {cause}")
    if peak.limit is not None:
        ways = zip(setup.model.names, peak.estimate, peak.limit.signs)
        ends = listed([f"{name} goes to {end:+g}" for name, end, sign in ways if sign])
        warn(
            f"the likelihood is highest in the limit where {ends}. The other estimates and the "
            "predictions are those of that limit; for what the data do say of an infinite "
            "estimate, use .interval()"
        )
    if not in_group and (excess := overdispersion(setup, peak)):
        warn(excess, OverdispersionWarning)
