"""Arrays and frames as a lossless matrix of codes, and back to exactly what the user gave."""
