"""`knnlab compare`: leaderboards and their report."""
