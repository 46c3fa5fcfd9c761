# Mean 0 and standard deviation 1 on the training rows.
name: standard
