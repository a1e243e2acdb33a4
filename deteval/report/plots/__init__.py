"""The drawing behind `deteval.plots`."""
