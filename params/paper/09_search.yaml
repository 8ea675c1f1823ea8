# No paper has this study. At full size, there is one training set, of all 12,000 events.
n_training_sets: 1
n_train: 12000
n_pseudo_experiments: 2000
