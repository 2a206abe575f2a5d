"""`Explainer`, and the functions that make one for a single call."""
