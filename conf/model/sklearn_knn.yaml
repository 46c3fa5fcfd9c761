# scikit-learn's KNeighborsClassifier, with its own tie rules.
name: sklearn_knn
k: 5
weights: uniform   # or distance
power: 1.0
metric: euclidean
p: 2.0
algorithm: auto    # or ball_tree, kd_tree, brute
memory_gb: 4.0
