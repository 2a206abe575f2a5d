"""Check the attributions or reason codes that someone else made against the model itself."""
