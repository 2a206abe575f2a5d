"""What a person could change to get another outcome from a model."""
