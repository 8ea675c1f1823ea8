# Both papers' device runs, emulated. The defaults already have their shots and the kernel's sizes.
rules: paper
kernel_sets: 10
vqc_size: 4000
vqc_test: 2000
