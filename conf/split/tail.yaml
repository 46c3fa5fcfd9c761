# The file's last rows are the test rows; the last training rows validate.
test_size: 0.2
seed: 0
folds: 1
by_class: false  # true takes the last rows of each class, for a file that is sorted by label
