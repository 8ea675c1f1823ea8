# Salgado and Felgueiras, section 6: Table 4, with 1 to 5 layers. It uses all 14,000 events per class.
sample_sizes: [250, 500, 1000, 2000, 4000]
n_test: 2000
layers: [1, 2, 3, 4, 5]
preliminary_size: 1000
selection_events: 10000
