"""The table that the interval kernels read and fill. It has a row for each quantity."""

# The numbers of a `Correction`, in the order of its fields.
DF, STANDARD_ERROR, INFLATION, LOW, HIGH, TRIALS, WHOLE, LESS, LESS_TRIALS = range(9)
LEAST_TRIALS, UPWARD, DISTANCE_POWER, NOISE, NOISE_DEVIATION, ERROR_ALONG = range(9, 15)
NULL_DF, BY_QUANTILES = 15, 16

# What else is given. The unit is the replicates' deviation, or that of studentized pivots.
ESTIMATE, BIAS, DEVIATION, N_UNDEFINED, UNIT, ACCELERATION = range(17, 23)

# What is found: the replicates that are not NaN, the share of them below the estimate, the flags
# that hold at every level, and those that call for a warning at this one.
COUNT, SHARE, FLAGS, FAULTS = range(23, 27)

# Pairs of columns, for the low end and the high: the chance to leave beyond it; the level of the
# replicates' quantile, its z and BCa's divisor; the textbook's end, its stretch, and the end.
TAIL, LEVEL, Z, DIVISOR, TEXTBOOK, FACTOR, END = range(27, 41, 2)
WIDTH = 41

# How ends are found, as bits. With none set they are the percentile interval's.
ACCELERATED, CORRECTED, REFLECTED, STUDENTIZED, NORMAL, DISTANCE = (1 << bit for bit in range(6))

# Flags that call for a warning, gravest first.
NO_ESTIMATE = 1  # it is NaN
FAILURES = 2  # some replicates are not finite
STILL = 4  # the replicates are all equal, and the interval is a point
ASTRAY = 8  # the estimate lies beyond nearly all its replicates
NO_END = 16  # an end of the corrected interval is NaN
EXTREME = 32  # an end is only the most extreme replicate

# Other flags.
VOID = 64  # the method gives this quantity no interval
FEW_TRIALS = 128  # its ends are to be passed through `score_ends`
