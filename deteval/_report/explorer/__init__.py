"""The data behind the page, which the scripts in `web/` count and draw."""
