"""Text as people save it and read it: encodings, CSV, and tables for a terminal."""
