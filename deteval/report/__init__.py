"""Results as pictures. Nothing is imported here, so that each module loads only what it needs."""
