# Test rows are drawn at random within each class.
test_size: 0.25
seed: 0
folds: 5
