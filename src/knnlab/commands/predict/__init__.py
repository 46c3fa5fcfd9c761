"""`knnlab predict`: labelling new rows."""
