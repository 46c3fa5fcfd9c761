"""`knnlab predict` and `knnlab check`: labelling and checking new rows."""
