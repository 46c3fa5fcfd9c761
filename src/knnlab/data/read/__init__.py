"""From a file's bytes to its cells, a module per format."""
