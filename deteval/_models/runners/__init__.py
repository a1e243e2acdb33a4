"""One module for each maker of models. Each has a function `load`, which returns a `Runner`."""
