# The training rows span 0 to 1.
name: minmax
