# Standardised features times weights learned from the training rows.
name: learned
budget: 16  # the most scorings per fit
seed: 0
