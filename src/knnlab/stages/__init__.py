"""The pipeline's steps as plain functions, and the runners that do their I/O."""
