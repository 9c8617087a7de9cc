from .clauses import conjuncts as conjuncts
from .error_kinds import error_kind as error_kind
from .metrics import exact as exact
from .official import okapi as okapi
from .official import recogs as recogs
from .official import slog as slog
