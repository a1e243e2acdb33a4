"""Checks that run after matching. They only warn, and never change a score."""
