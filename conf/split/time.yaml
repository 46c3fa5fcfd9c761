# The latest rows (data.time) are the test rows; the latest training rows validate.
test_size: 0.2
seed: 0
folds: 1
by_class: false  # true takes the latest rows of each class
