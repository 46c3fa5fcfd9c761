# The textbook recipe of Machine Learning in Action, chapter 2.
data: {name: dating}
split: {name: head, test_size: 0.1}
scaler: {name: minmax}
model: {name: knn, k: 4}
