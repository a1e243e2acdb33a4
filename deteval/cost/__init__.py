"""Measure a model's parameters, operations, memory access and latency, and rank models by them."""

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
