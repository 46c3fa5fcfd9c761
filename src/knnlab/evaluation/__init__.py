"""Splits, metrics, model selection and paired comparison."""
