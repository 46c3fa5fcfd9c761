# kNN in a learned space. It takes the features as they are, unless the scaler has a _target_.
name: nca
k: 128              # the most training rows that vote; a far one counts for little
effort: 1.0         # multiplies the most training steps allowed
seed: 0
class_weight: null  # balanced: every class has the same total vote, under any model
