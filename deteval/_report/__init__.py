"""The HTML report, its server, and the drawing of single images.

Nothing is imported here, so that each module loads only the libraries that it needs.
"""
