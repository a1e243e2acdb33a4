"""What several formats are built from: tables, JSON records, lines of text and drawn shapes."""
