from .clauses import conjuncts as conjuncts
from .metrics import exact as exact
from .official import recogs as recogs
from .official import slog as slog
