"""`knnlab tune`: choosing settings by validation."""
