# Fisher's irises, unscaled.
data: {path: data/examples/iris.csv, target: species}
scaler: {name: none}
model: {name: knn, k: 5}
