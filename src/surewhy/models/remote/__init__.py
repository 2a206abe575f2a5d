"""Models whose calls cost time or money: how they are reached, retried, counted and remembered."""
