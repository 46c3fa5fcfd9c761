# All of data.path trains. `path`, labelled and in the same form, is the test set.
path: ???
seed: 0
folds: 5
