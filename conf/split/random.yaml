# Test rows are drawn at random.
test_size: 0.25
seed: 0
folds: 5
