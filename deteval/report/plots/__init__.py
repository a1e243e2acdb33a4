"""The implementation of :mod:`deteval.plots`."""
