"""Checks of the input: errors for what cannot be scored, findings for what looks wrong."""
