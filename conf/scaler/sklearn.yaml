# Any scikit-learn transformer. It gets the numbers unscaled, and categories as 0s and 1s.
name: sklearn
_target_: sklearn.preprocessing.PowerTransformer
params: {}
