# The one-class study of Belis et al. (arXiv:2301.10780) on their latent-space dijets
# (Zenodo record 7673769). Its 16 features take 8 qubits.
# From the folder that holds the files:  hepqml run 10 --params belis.yaml
# The "untuned" models in the report have the settings of their published code.
# Despite its name, latentrep_QCD_sig.h5 is background.
background: latentrep_QCD_sig*.h5
signals: [latentrep_RSGraviton_WW_NA_35.h5]
preprocessing: none
n_features_tested: 16
one_class: true
nu: 0.01
bandwidths: [0.2, 0.5, 1, 2, 4]
rbf_gammas: [0.15, 0.5, 2, 8, 30]
n_training_sets: 5
n_train: 600
n_test: 3000
