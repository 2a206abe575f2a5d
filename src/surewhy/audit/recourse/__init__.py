"""The audit that catches a recourse search which overstates costs."""
