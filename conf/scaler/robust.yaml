# Median 0 and interquartile range 1 on the training rows.
name: robust
