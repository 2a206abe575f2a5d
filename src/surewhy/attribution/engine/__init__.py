"""From bound inputs to explanations: each proposes masks, the model scores them, and finished ones retire."""
