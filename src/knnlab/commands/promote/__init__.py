"""`knnlab promote`: choosing the champion."""
