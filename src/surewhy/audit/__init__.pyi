from .background_fairness import background as background
from .deletion_curves import faithfulness as faithfulness
from .hidden_effects import scaffolding as scaffolding
from .real_rows_view import real_rows as real_rows
from .recourse_costs import recourse as recourse
from .steadiness import stability as stability
