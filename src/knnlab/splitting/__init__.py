"""Which rows may train and which are scored: splits, groups, leak guards and the audit."""
