# knnlab's exact kNN.
name: knn
k: 5
weights: uniform    # or distance, triangular, epanechnikov, gaussian
power: 1.0          # distance votes weigh distance ** -power
metric: euclidean   # or manhattan, chebyshev, minkowski, cosine
p: 2.0              # of the Minkowski metric
class_weight: null  # balanced: every class has the same total vote, under any model
reduce: none        # or edit, condense, edit_condense: keep fewer training rows
