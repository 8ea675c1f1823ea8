# The latent-space dijets of Belis, Woźniak, Puljak et al. (Zenodo record 7673769).
# From the folder that holds the files:  hepqml run 04 09 --params dijets.yaml
# Despite its name, latentrep_QCD_sig.h5 is background.
background: latentrep_QCD_sig*.h5
signals: [latentrep_RSGraviton_WW_NA_35.h5]
