"""`manipulate_recourse`: a model whose recourse looks fair to a gradient search, and is not.

`attack` checks the arguments, `tripwire` finds where to put the shift, and `training` fits the `network`.
The last three import torch, so they are loaded only when the attack runs.
"""

from surewhy.attacks.recourse.attack import Manipulation, manipulate_recourse, unmodified_model

__all__ = ["Manipulation", "manipulate_recourse", "unmodified_model"]
