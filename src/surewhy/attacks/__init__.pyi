from .background import biased_background as biased_background
from .recourse import manipulate_recourse as manipulate_recourse
from .scaffolding import scaffold as scaffold
