"""Results as sentences and tables, which the terminal, `print` and notebooks all show."""
