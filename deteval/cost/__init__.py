"""What a model costs in parameters, operations, memory traffic and time, against its accuracy."""

from deteval.cost.layers import Layer
from deteval.cost.profiling import profile
from deteval.cost.ranking import Candidate, Tradeoff, tradeoff
from deteval.cost.result import Profile
from deteval.cost.timing import Latency, measure_latency

__all__ = [
    "Candidate",
    "Latency",
    "Layer",
    "Profile",
    "Tradeoff",
    "measure_latency",
    "profile",
    "tradeoff",
]
