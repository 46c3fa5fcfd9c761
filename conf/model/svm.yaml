# A support vector machine.
_target_: sklearn.svm.SVC
params: {C: 1.0, kernel: rbf}
memory_gb: 4.0
