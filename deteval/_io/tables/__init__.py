"""Reads tables and rows of text, from CSV, Parquet and data frames. It knows nothing of boxes."""
