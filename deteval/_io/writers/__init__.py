"""What several formats' writers are built from."""
