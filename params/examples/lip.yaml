# The LIP data set (Zenodo record 5126747), with its own weights:
#   hepqml fetch lip --out .
#   hepqml run 01 02 04 05 --params lip.yaml
background: bkg_pythia_sanitised_features.h5
signals: [fcnc_pythia_sanitised_features.h5]
# The selection of Peixoto et al. (arXiv:2211.03233), who keep only Z + bb of the background.
# Add "and split == 'train'" to keep to the set's own training events.
cut: >-
  (gen_label == 'signal' or process == 'Zbb')
  and Electron_Multi + Muon_Multi >= 2 and ScalarHT_HT > 500
  and Jet1_BTag + Jet2_BTag + Jet3_BTag + Jet4_BTag + Jet5_BTag >= 1
# For the yields of notebook 05, add:  -p cross_sections weights -p max_events 2000000
