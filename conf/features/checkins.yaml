# Position, log accuracy, the year, and the daily, weekly and yearly cycles.
defaults:
  - plain
  - _self_

calendar: [year]
cyclic: [hour, weekday, day_of_year]
log10: [accuracy]
