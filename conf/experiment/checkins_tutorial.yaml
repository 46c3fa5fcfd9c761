# The usual tutorial, without its label leak and its scaler refitted on the test rows.
note: >-
  Not comparable with checkins: the tutorial drops rare places before the split, so the hardest
  rows are never scored, and it splits a time series at random.
file_from: checkins
data:
  name: checkins
  window: {x: [0.25, 1.25], y: [2.5, 2.75]}
  time_unit: seconds  # the tutorial's reading; the column really holds minutes
  min_class_rows: 4
  drop_rare_before_split: true
features: {name: calendar}
split: {name: random, test_size: 0.25}
scaler: {name: standard}
model: {name: sklearn_knn, k: 7}  # with scikit-learn's tie rule, as in the tutorial
