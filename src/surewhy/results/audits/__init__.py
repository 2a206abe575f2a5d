"""What each audit found."""
