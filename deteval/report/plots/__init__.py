"""The implementation of `deteval.plots`."""
