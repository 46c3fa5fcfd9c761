# Fifteen heights: small enough to check by eye.
data: {path: data/examples/heights.csv, target: class}
scaler: {name: none}
model: {name: knn, k: 5}
