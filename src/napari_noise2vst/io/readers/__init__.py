"""One reader for each format; `io.formats` lists them."""
