# The public data sets that `hepqml fetch` downloads. Each file has its checksum, where one is known.
atlas_higgs:
  description: the ATLAS Higgs challenge, 818,238 events
  size: 63 MB
  licence: CC0
  files:
    https://opendata.cern.ch/record/328/files/atlas-higgs-challenge-2014-v2.csv.gz: null
uci_higgs:
  description: UCI HIGGS, 11 million events
  size: 2.8 GB
  licence: CC-BY-4.0
  files:
    https://archive.ics.uci.edu/ml/machine-learning-databases/00280/HIGGS.csv.gz: sha256:ea302c18164d4e3d916a1e2e83a9a8d07069fa6ebc7771e4c0540d54e593b698
uci_susy:
  description: UCI SUSY, 5 million events
  size: 900 MB
  licence: CC-BY-4.0
  files:
    https://archive.ics.uci.edu/ml/machine-learning-databases/00279/SUSY.csv.gz: null
lip:
  description: the LIP set's background and FCNC signal
  size: size unknown
  licence: CC-BY-4.0
  files:
    https://zenodo.org/records/5126747/files/bkg_pythia_sanitised_features.h5: null
    https://zenodo.org/records/5126747/files/fcnc_pythia_sanitised_features.h5: null
latent_dijets:
  description: latent-space dijets, as a tar archive
  size: size unknown
  licence: given at zenodo.org/records/7673769
  files:
    https://zenodo.org/records/7673769/files/QML_paper_data.tar.gz: null
top_tagging:
  description: the top tagging reference, 2 million jets
  size: 1.7 GB
  licence: CC-BY-4.0
  files:
    https://zenodo.org/records/2603256/files/train.h5: md5:45663819f47c13724f67eb0fd80bfa5c
    https://zenodo.org/records/2603256/files/val.h5: md5:dca4b7248027618f041f9baa86d360fc
    https://zenodo.org/records/2603256/files/test.h5: md5:13163479dee30a5fe546e4536cc3d04d
lhco_features:
  description: LHC Olympics R&D dijets, as features
  size: 74 MB
  licence: CC-BY-4.0
  files:
    https://zenodo.org/records/6466204/files/events_anomalydetection_v2.features.h5: md5:271cf5e71fc756b2a8d2b32730689bdb
lhco_events:
  description: LHC Olympics R&D dijets, as particles
  size: size unknown
  licence: CC-BY-4.0
  files:
    https://zenodo.org/records/6466204/files/events_anomalydetection_v2.h5: md5:629789d55813be3860781b084ae7f1de
    https://zenodo.org/records/6466204/files/events_anomalydetection_Z_XY_qqq.h5: md5:54e123a86143b668f9cb76905152a124
adc2021:
  description: ADC2021's background and four signals
  size: size unknown
  licence: CC-BY-4.0
  files:
    https://zenodo.org/records/5046428/files/background_for_training.h5: md5:08cb4801229f9d480567f8d3f5cac134
    https://zenodo.org/records/7152590/files/Ato4l_lepFilter_13TeV_filtered.h5: md5:8735ed96a96c39dd13fde7d5f7c85967
    https://zenodo.org/records/7152599/files/leptoquark_LOWMASS_lepFilter_13TeV_filtered.h5: md5:ecd9750e5c51aef54918689eec1e7415
    https://zenodo.org/records/7152614/files/hToTauTau_13TeV_PU20_filtered.h5: md5:b66e930ca0e5d5841ae9de43dea7f839
    https://zenodo.org/records/7152617/files/hChToTauNu_13TeV_PU20_filtered.h5: md5:5e01840e4669632769951f51c483e344
