"""Attributions against one baseline, for models whose calls are dear.

A mask is written as signs, +1 for a kept feature, and is always asked with its complement. Half the
difference of the two outputs is the game's odd part, which alone decides the Shapley values.

- `kernel`, `tuning` and `process` make a Gaussian process of the odd part, in which the values are linear.
- `triples` adds the strong three-way interactions that it can single out.
- `saturation` adds a second process under a sigmoid, for outputs that level off as probabilities do.
- `focus` picks the masks that teach most, `calibration` sizes the errors, and `game_model` joins all this.
- `residuals` takes over when the process would grow too costly, and ends exact.
- `weightings` says which average of marginal effects is wanted, and `pairs` draws masks without repeats.
- `stages` runs the rounds for `shapley` and `lime` (with `local_fit`), the estimators that the engine sees.
"""
