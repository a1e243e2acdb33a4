"""Reads inputs into columns, joins them, and writes them again."""
