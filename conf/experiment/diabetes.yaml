# A number to predict: how far diabetes has progressed after a year.
task: regression
data: {path: data/examples/diabetes.csv, target: progression}
model: {name: knn, k: 15}
