# Layouts that only name the columns of a table, and define new ones.
#
# A table is recognised by one of these:
#   has       Columns that it has, in any letter case.
#   has any   A pattern for the start of one column's name.
#   order     For a table without names, the name of each column in turn. It also needs `shape`, that
#             of an event in an array, or `told by`: one column, and the only values that it holds.
# The layout may then give:
#   define    New columns. One is passed over if the table lacks what it is computed from.
#   meta      A pattern for the columns that are no features, although their names do not show it.
#   features, weight, missing, notes

- name: single_lepton
  description: the 23 features
  has: &hlf [HT, METp, METo, MT, nJets, bJets, allJetMass, LepPt, LepEta, LepIsoCh, LepIsoGamma,
    LepIsoNeu, LepCharge, LepIsEle, nMu, allMuMass, allMuPt, nEle, allEleMass, allElePt, nChHad,
    nNeuHad, nPhoton]

- name: cerri
  description: Cerri et al.'s high-level features
  has: [HT, MET, DPhiMETLep, MT, nJets, bJets, allJetMass, LepPt, LepEta, LepIsoCh, LepIsoGamma,
    LepIsoNeu, LepCharge, LepIsEle, nMu, allMuMass, allMuPt, nEle, allEleMass, allElePt, nChHad,
    nNeuHad, nPhoton]
  define: {METp: MET * cos(DPhiMETLep), METo: MET * sin(DPhiMETLep)}
  features: *hlf
  missing: false

- name: cerri_older
  description: Cerri et al.'s older features
  has: [PhiMET, LepIsoCh]
  notes: ["This older form cannot give the 23 features, and its MT is squared."]

- name: cms_open_data
  description: Knapp et al.'s CMS open data
  order: [HT, allJetMass, nJets, bJets, LepPt, LepEta, LepCharge, LepIsoCh, LepIsoNeu, LepIsoGamma,
    MET, METo, METp, MT, nMu, allMuPt, allMuMass, nEle, allElePt, allEleMass, nNeuHad, nChHad,
    nPhoton]
  told by: &charge [LepCharge, ["-1", "1"]]
  define: {LepIsEle: 0}
  features: *hlf
  missing: false
  notes: ["The lepton is always a muon, so LepIsEle is 0."]

- name: cerri_numpy
  description: Cerri et al.'s arrays
  order: *hlf
  told by: *charge
  missing: false

- name: lip
  description: the LIP set
  has: [gen_xsec]
  define: {split: gen_split, process: gen_sample}
  meta: (?i)Jet([6-9]|10)_.*|MissingET_Eta  # only some of its files have these
  weight: gen_xsec
  missing: false

- name: dilepton
  description: the 47 features
  has: [ScalarHT_HT, Lepton2_PT, FatJet1_Tau5]

- name: atlas_higgs
  description: the ATLAS Higgs challenge
  has any: DER_mass|PRI_jet
  weight: Weight  # KaggleWeight is the same, normalised to each part of the competition's sample

- name: uci_higgs
  description: UCI HIGGS, with no header
  order: [label, lepton_pT, lepton_eta, lepton_phi, missing_energy_magnitude, missing_energy_phi,
    jet_1_pt, jet_1_eta, jet_1_phi, jet_1_btag, jet_2_pt, jet_2_eta, jet_2_phi, jet_2_btag,
    jet_3_pt, jet_3_eta, jet_3_phi, jet_3_btag, jet_4_pt, jet_4_eta, jet_4_phi, jet_4_btag,
    m_jj, m_jjj, m_lv, m_jlv, m_bb, m_wbb, m_wwbb]
  told by: &classes [label, ["-1", "0", "1", "false", "true", b, bg, bkg, background, s, sig, signal]]
  missing: false
  notes: ['It is taken for UCI HIGGS by its shape. The layout "table" reads it as it is.']

- name: uci_susy
  description: UCI SUSY, with no header
  order: [label, lepton_1_pT, lepton_1_eta, lepton_1_phi, lepton_2_pT, lepton_2_eta, lepton_2_phi,
    missing_energy_magnitude, missing_energy_phi, MET_rel, axial_MET, M_R, M_TR_2, R, MT2, S_R,
    M_Delta_R, dPhi_r_b, cos_theta_r1]
  told by: *classes
  missing: false
  notes: ['It is taken for UCI SUSY by its shape. The layout "table" reads it as it is.']

- name: adc2021
  description: ADC2021
  shape: [19, 4]
  order: [MET_pt, MET_eta, MET_phi, MET_class,
    electron1_pt, electron1_eta, electron1_phi, electron1_class,
    electron2_pt, electron2_eta, electron2_phi, electron2_class,
    electron3_pt, electron3_eta, electron3_phi, electron3_class,
    electron4_pt, electron4_eta, electron4_phi, electron4_class,
    muon1_pt, muon1_eta, muon1_phi, muon1_class,
    muon2_pt, muon2_eta, muon2_phi, muon2_class,
    muon3_pt, muon3_eta, muon3_phi, muon3_class,
    muon4_pt, muon4_eta, muon4_phi, muon4_class,
    jet1_pt, jet1_eta, jet1_phi, jet1_class,
    jet2_pt, jet2_eta, jet2_phi, jet2_class,
    jet3_pt, jet3_eta, jet3_phi, jet3_class,
    jet4_pt, jet4_eta, jet4_phi, jet4_class,
    jet5_pt, jet5_eta, jet5_phi, jet5_class,
    jet6_pt, jet6_eta, jet6_phi, jet6_class,
    jet7_pt, jet7_eta, jet7_phi, jet7_class,
    jet8_pt, jet8_eta, jet8_phi, jet8_class,
    jet9_pt, jet9_eta, jet9_phi, jet9_class,
    jet10_pt, jet10_eta, jet10_phi, jet10_class]
  meta: .*_class

- name: lhc_olympics
  description: LHC Olympics features
  has: [pxj1, mj1, tau3j2]

- name: dijet
  description: the features of two jets
  has: [mjj, delta_m, tau21_1]
