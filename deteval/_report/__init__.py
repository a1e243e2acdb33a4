"""Charts and the HTML report.

Nothing is imported here, so that each module loads only the libraries that it needs.
"""
