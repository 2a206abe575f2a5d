"""Statistics on plain arrays: no inputs, no models."""
