# kNN proposes classes and small neural networks order them. Needs data.time.
name: reranked
k: 5
weights: distance
power: 1.0
metric: euclidean
p: 2.0
position: []     # features that say where a row is
attributes: []   # other features whose spread differs from class to class
batch_rounds: 0  # above 0, a row's answer also depends on the rows predicted with it
rerank: {}       # neighbors, candidates, periods, cuts, horizon, max_rows, epochs, seed
