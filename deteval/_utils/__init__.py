"""Helpers that know nothing about detection: arrays, files, threads and arguments."""
