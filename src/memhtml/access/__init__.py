"""Counters: how often each record is read and how it is rated, counted in each copy of a store and summed."""

from memhtml._core.counters.usage import Usage
from memhtml.access._counting import (
    COOLDOWN,
    Reinforced,
    ReinforceFailure,
    Signal,
    load_usage,
    record_read,
    reinforce,
)
from memhtml.access._transfer import (
    Exported,
    ExportFailure,
    Imported,
    ImportFailure,
    export_state,
    import_state,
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
