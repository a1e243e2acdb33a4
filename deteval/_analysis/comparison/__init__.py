"""Compares two models, or ranks many."""
