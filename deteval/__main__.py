"""``python -m deteval``."""

from deteval.cli import run

if __name__ == "__main__":
    run()
