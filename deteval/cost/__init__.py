"""Measure a model's parameters, operations, memory access and latency, and rank models by them."""

from deteval.cost._profiling import profile
from deteval.cost._ranking import Candidate, Tradeoff
from deteval.cost._result import Layer, Profile
from deteval.cost._timing import Latency, measure_latency
from deteval.cost._tradeoff import tradeoff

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
