"""Sorts a detector's errors into types, and finds what each costs and where it occurs."""
