"""The state plane: how often each record is read and how it is rated, counted on each device and summed."""

from memhtml.access._bumps import COOLDOWN, Reinforced, ReinforceFailure, Signal, record_read, reinforce
from memhtml.access._transfer import (
    Exported,
    ExportFailure,
    Imported,
    ImportFailure,
    export_state,
    import_state,
)
from memhtml.access.usage import Usage, load_usage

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
