# The dating file of Machine Learning in Action: tabs, no header row.
defaults:
  - table
  - _self_

path: data/samples/dating-simulated.txt
target: liking
format:
  names: [flyer_miles, gaming_percent, ice_cream_litres, liking]
