# The best public kNN recipe for the check-ins, scored on the latest fifth of the rows.
objective: map_at_3
data: {name: checkins, min_class_rows: 5}
features: {name: checkins}
split: {name: time, test_size: 0.2}
scaler:
  name: weighted
  weights:
    x: 2300
    y: 5625
    log10_accuracy: 127
    time_year: 55.6
    time_hour: 64.4
    time_weekday: 26
    time_day_of_year: 33.6
model: {name: knn, k: 44, weights: distance, power: 2.3, metric: manhattan}
