"""The release, and the version of the JSON that results are stored as."""

__version__ = "0.2.0"
JSON_SCHEMA = 1
JSON_HEADER = {"schema": JSON_SCHEMA, "version": __version__}  # every result's JSON starts so
