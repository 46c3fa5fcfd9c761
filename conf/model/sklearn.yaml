# Any scikit-learn classifier or, under task=regression, regressor. An unset random_state becomes 0.
_target_: sklearn.linear_model.LogisticRegression
params: {}
memory_gb: 4.0  # refused if rows x classes would need more
