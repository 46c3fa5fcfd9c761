# A support vector machine.
_target_:
  classification: sklearn.svm.SVC
  regression: knnlab.model.svr.ScaledSVR  # scikit-learn's SVR, on a standardised label
params: {C: 1.0, kernel: rbf}
memory_gb: 4.0
