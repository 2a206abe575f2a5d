"""Screening and citing: simulated games, and a real language model beside ContextCite's method."""
