"""Text, images and other inputs with one baseline: error, coverage and time beside the peers."""
