"""The state plane: how often each record is read and how it is rated, counted on each device and summed."""

from memhtml.access._transfer import (
    Exported,
    ExportFailure,
    Imported,
    ImportFailure,
    export_state,
    import_state,
)
from memhtml.access.usage import (
    COOLDOWN,
    Reinforced,
    ReinforceFailure,
    Signal,
    Usage,
    load_usage,
    record_read,
    reinforce,
)

__all__ = [
    "COOLDOWN",
    "ExportFailure",
    "Exported",
    "ImportFailure",
    "Imported",
    "ReinforceFailure",
    "Reinforced",
    "Signal",
    "Usage",
    "export_state",
    "import_state",
    "load_usage",
    "record_read",
    "reinforce",
]
