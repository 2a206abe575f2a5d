"""The audit that catches a model which recognises an explainer's rows."""
