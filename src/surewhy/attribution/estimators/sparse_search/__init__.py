"""Find the few parts of an input that matter, with fewer calls than there are parts.

docs/theory/screening.md describes the method. Nothing here reaches a result but the choice of parts.

- `rules`: the sums of a few rules that best explain the outputs so far, and how likely each is.
- `search`: the rounds of masks, each chosen where those hypotheses disagree most.
"""
