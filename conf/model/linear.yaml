# Logistic regression, or ridge regression for a number.
_target_:
  classification: sklearn.linear_model.LogisticRegression
  regression: sklearn.linear_model.Ridge
params: {max_iter: 1000}
inputs: standardised  # whatever the scaler has done
memory_gb: 4.0
