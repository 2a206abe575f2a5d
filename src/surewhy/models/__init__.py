"""Any model as a checked function from a batch to a matrix of numbers."""
