# The full scan of the injected amount, and the calibration of the p-value.
injections: [0, 0.65, 1.0, 1.3, 1.6, 2.2, 3]
n_injections: 11
max_train: 10000
n_experiments: 200
