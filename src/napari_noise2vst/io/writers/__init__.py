"""One writer for each format that can be exported."""
