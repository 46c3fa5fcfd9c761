# The check-ins with learned feature weights, and a second model that orders the kNN's candidates.
objective: map_at_3
file_from: checkins
data: {name: checkins}
features: {name: checkins}
split: {name: time, test_size: 0.2}
scaler: {name: learned}
model:
  name: reranked
  k: 44
  weights: distance
  power: 2.3
  metric: manhattan
  position: [x, y]
  attributes: [log10_accuracy]
