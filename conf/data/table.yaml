# Any table with a header row. `auto` takes what the audit finds.
path: ???
target: ???
columns: null      # name: number, category, time or identifier. null works them out
other_columns: infer  # or ignore: what becomes of the columns that `columns` does not list
ids: null          # the identifiers that explanations show; null picks one, and [] keeps none
format: {}         # separator, encoding, decimal, date_format, sheet and more, where needed
window: null       # ranges to keep, such as {x: [2, 2.5]}
time: auto         # the column that orders events, or several: [year, month, day]
time_unit: null    # seconds, minutes, hours or days, if that column holds numbers
group: auto        # a column of subjects, or several; no subject is on both sides of a split
group_pattern: null  # the part of its values that counts, such as ^(.*)_
crossed: null      # a second column of subjects, in which scored rows are new as well
near_copies: null  # rows closer than this, in ranks from 0 to 1, stay on one side too
second_score: true  # also fit and score under a random split, or under a stricter one in question
map: null          # two columns to draw as a map
min_class_rows: 1  # rarer classes are left out of the training rows
drop_rare_before_split: false
positive: null  # of two classes, the one that `probability` is of; null: the rarer
