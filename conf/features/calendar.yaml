# Day of the month, hour and weekday as plain numbers.
defaults:
  - plain
  - _self_

calendar: [day, hour, weekday]
