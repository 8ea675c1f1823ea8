# Both experiments on a real IBM device, within the ten minutes of a free account:
#   hepqml run 07 --params free_account.yaml
# Save your account first (docs/hardware.md), and name a device that it can use. To rehearse, add
#   -p kernel_backend fake_fez -p vqc_backend fake_fez
kernel_backend: ibm_fez
vqc_backend: ibm_fez
# About 420 QPU seconds are expected. The jobs' time limits, which bound the bill, sum to about 550.
budget: 570
store: device_runs
# 1,275 training and 2,500 test circuits: about 275 s.
kernel_sets: 1
kernel_train: 25
kernel_test: 25
kernel_shots: 200
# 400 circuits: about 145 s.
vqc_sets: 1
vqc_test: 200
vqc_shots: 1000
kernel_scan: [fake_fez]
vqc_scan: [fake_fez]
