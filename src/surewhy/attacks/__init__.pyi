from .background_sampling import biased_background as biased_background
from .recourse_manipulation import manipulate_recourse as manipulate_recourse
from .scaffolding import scaffold as scaffold
