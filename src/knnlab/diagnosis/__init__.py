"""Where a model fails, worked out from its validation predictions. Nothing here prints."""
