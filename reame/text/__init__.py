"""Text as people save it and read it: encodings, tables in files, and tables for a terminal."""
