# The LHC Olympics R&D events (Zenodo record 6466204), clustered into images as they are read:
#   hepqml fetch lhco_events --out .
#   hepqml run 06 --params lhc_olympics.yaml
# The normal classes are the first file's QCD and its two-prong signal.
jets: [events_anomalydetection_v2.h5, events_anomalydetection_v2.h5]
# The networks see three shipped kinds. The three-prong signal is the one that is left out.
anomalies: [jets_w, jets_r3, jets_r4, events_anomalydetection_Z_XY_qqq.h5]
always_seen: 3
# Each source gives only the images that are used, since clustering them takes time.
jet_options: {max_events: 6500}
# The set has no cross-sections. These stand in for them, so the reach is only relative.
jet_cross_sections: [1000, 1]
table_signals: []
