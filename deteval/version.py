"""The release, and the version of the JSON that results are stored as."""

__version__ = "0.1.0"
JSON_SCHEMA = 1
