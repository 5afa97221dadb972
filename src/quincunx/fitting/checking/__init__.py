"""Whether a model suits its data: warnings, residuals and tests of fit."""
