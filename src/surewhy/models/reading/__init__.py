"""Read the trees or coefficients out of a fitted model. Nothing here is trusted until it has been checked."""
