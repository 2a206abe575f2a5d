"""`compare`: two models on the same rows, or one model on two sets of rows."""
