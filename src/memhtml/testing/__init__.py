"""A kit for testing code that uses memhtml: injected faults, a temporary store and Hypothesis strategies."""

from memhtml._core.git.plumbing import Phase
from memhtml.head import memory_head
from memhtml.testing._clock import Clock
from memhtml.testing._faults import PHASES, POINTS, Call, Fail, Fault, Kill
from memhtml.testing._injector import Injector, Step, inject
from memhtml.testing._stores import temporary_store
from memhtml.testing._strategies import drafts, fault_plans, op_batches, records

__all__ = [
    "PHASES",
    "POINTS",
    "Call",
    "Clock",
    "Fail",
    "Fault",
    "Injector",
    "Kill",
    "Phase",
    "Step",
    "drafts",
    "fault_plans",
    "inject",
    "memory_head",
    "op_batches",
    "records",
    "temporary_store",
]
