# Standardised features times weights learned from the training rows.
name: learned
budget: 20  # the most scorings per fit
seed: 0
