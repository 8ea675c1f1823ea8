# No paper sets these sizes. They are those of notebook 04's paper run, for narrower intervals.
n_training_sets: 10
n_train: 1000
n_test: 2000
n_train_noisy: 50
n_test_noisy: 250
