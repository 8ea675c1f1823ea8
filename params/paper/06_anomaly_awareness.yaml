# Khosa's talk, as far as the shipped samples go: 20,000 images per class, where it has 50,000.
n_images: 20000
baseline_network: reference
n_seeds: 5
