# No paper has this study. At full size, each detector learns from all 12,000 training events.
n_training_sets: 1
n_pseudo_experiments: 4000
