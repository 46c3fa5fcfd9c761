# The first rows of the file are the test rows.
test_size: 0.1
seed: 0
folds: 5
