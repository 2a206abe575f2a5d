"""The default search, which needs only the model's outputs."""
