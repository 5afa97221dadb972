"""Functions of the estimates of a fit: the user's own, and the mean response."""
