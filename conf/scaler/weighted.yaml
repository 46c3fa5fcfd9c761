# Each feature times a fixed weight. A sine and cosine pair shares one.
name: weighted
weights: {}
