# The table's own columns; a date becomes the days elapsed.
calendar: [elapsed]      # also year, month, day, weekday, hour, day_of_year
cyclic: []               # hour, weekday, day_of_year: each becomes a sine and a cosine
log10: []                # columns replaced by their logarithm
custom: []               # functions in src/, as module.function
columns: null            # the features to keep; null keeps all
missing_numbers: median  # of the training rows; or mean, refuse
missing_categories: own  # a missing value is a category of its own; or most_frequent, refuse
