"""What comes after the number. Everything here reads the match table."""
