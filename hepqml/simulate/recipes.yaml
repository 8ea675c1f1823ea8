# The recipes of the shipped samples. `hepqml simulate NAME` runs one.
#
# `settings` are Pythia commands, in which a line that starts with ! is a comment. To make a signal
# of your own, copy them into a file, edit it, and give it to `hepqml simulate --settings`.
# recipes.py explains the other keys. Any change to a process also changes its seeds.

# ---- One lepton, after Delphes with pile-up

sm:
  family: single_lepton
  description: W, QCD, Z and top pairs in the proportions of Schuhmacher et al.
  stand_in: >-
    QCD has only leptons from events with a hard b quark: no fakes, and no events that owe their
    heavy flavour to gluon splitting or charm alone.
  label: 0
  processes:
    - name: W
      fraction: 0.592
      filters: {isolated_lepton: true}
      settings: |
        WeakSingleBoson:ffbar2W = on
        24:onMode = off
        24:onIfAny = 11 13 15
    - name: QCD
      fraction: 0.338
      redecays: 100
      filters: {hard_b: true, isolated_lepton: true}
      settings: |
        HardQCD:all = on
        PhaseSpace:pTHatMin = 20
    - name: Z
      fraction: 0.067
      filters: {isolated_lepton: true}
      settings: |
        WeakSingleBoson:ffbar2gmZ = on
        PhaseSpace:mHatMin = 50
        23:onMode = off
        23:onIfAny = 11 13 15
    - name: ttbar
      fraction: 0.003
      filters: {isolated_lepton: true}
      settings: |
        Top:gg2ttbar = on
        Top:qqbar2ttbar = on

higgs:
  family: single_lepton
  description: 500 GeV Higgs boson from vector-boson fusion, all decays
  processes:
    - name: higgs
      filters: {isolated_lepton: true}
      settings: |
        HiggsSM:ff2Hff(t:ZZ) = on
        HiggsSM:ff2Hff(t:WW) = on
        25:m0 = 500

graviton:
  family: single_lepton
  description: 500 GeV Randall-Sundrum graviton to ZZ to four leptons
  processes:
    - name: graviton
      filters: {isolated_lepton: true}
      settings: |
        ExtraDimensionsG*:all = on
        5100039:m0 = 500
        5100039:onMode = off
        5100039:onIfMatch = 23 23
        23:onMode = off
        23:onIfAny = 11 13

higgs_125:
  family: single_lepton
  description: 125.6 GeV Higgs boson from vector-boson fusion, to b quarks
  processes:
    - name: higgs_125
      redecays: 20
      filters: {isolated_lepton: true}
      settings: |
        HiggsSM:ff2Hff(t:ZZ) = on
        HiggsSM:ff2Hff(t:WW) = on
        25:m0 = 125.6
        25:onMode = off
        25:onIfMatch = 5 -5

graviton_125:
  family: single_lepton
  description: 125.6 GeV graviton to ZZ* to four leptons
  stand_in: The decay to ZZ* and the width are forced, so the cross-section is arbitrary.
  processes:
    - name: graviton_125
      filters: {isolated_lepton: true}
      settings: |
        ExtraDimensionsG*:ffbar2G* = on
        5100039:m0 = 125.6
        5100039:mMin = 120
        5100039:mMax = 131
        5100039:oneChannel = 1 1 100 23 23
        5100039:mWidth = 0.01
        5100039:doForceWidth = on
        23:onMode = off
        23:onIfAny = 11 13

a_4l:
  family: single_lepton
  description: 50 GeV neutral boson to four leptons
  stand_in: A Higgs-like scalar stands in for the boson A.
  processes:
    - name: a_4l
      filters: {isolated_lepton: true}
      settings: |
        HiggsSM:gg2H = on
        25:mMin = 20
        25:m0 = 50
        25:onMode = off
        25:onIfMatch = 23 23
        23:onMode = off
        23:onIfAny = 11 13

leptoquark:
  family: single_lepton
  description: Pairs of 80 GeV leptoquarks, each to a b quark and a tau
  processes:
    - name: leptoquark
      filters: {isolated_lepton: true}
      settings: |
        LeptoQuark:gg2LQLQbar = on
        LeptoQuark:qqbar2LQLQbar = on
        42:m0 = 80
        42:0:products = 5 15

h0_tautau:
  family: single_lepton
  description: 60 GeV neutral scalar to two taus
  processes:
    - name: h0_tautau
      filters: {isolated_lepton: true}
      settings: |
        HiggsSM:gg2H = on
        25:m0 = 60
        25:onMode = off
        25:onIfMatch = 15 -15

hplus_taunu:
  family: single_lepton
  description: 60 GeV charged scalar to a tau, which decays to a lepton
  processes:
    - name: hplus_taunu
      branching: 0.352  # B(tau to e or mu)
      filters: {isolated_lepton: true}
      settings: |
        Higgs:useBSM = on
        HiggsBSM:ffbar2H+- = on
        37:m0 = 60
        37:onMode = off
        37:onIfAny = 15
        15:onMode = off
        15:onIfAny = 11 13

# ---- Two leptons and a large jet, after Delphes

zbb:
  family: dilepton
  description: Z to two leptons, with a b quark
  stand_in: >-
    There is no Z + bb matrix element: the hard process is gb to Zb, and the second b quark
    comes from the shower.
  label: 0
  processes:
    - name: Zb
      filters: {hard_b: true, parton_mt_sum: 450, lepton_pair: true, jet: [0.8, 165]}
      settings: |
        WeakBosonAndParton:qg2gmZq = on
        WeakZ0:gmZmode = 2
        PhaseSpace:pTHatMin = 100
        23:onMode = off
        23:onIfAny = 11 13

fcnc:
  family: dilepton
  description: Top pairs in which one top decays to Zc or Zu, with Z to two leptons
  stand_in: The rare decay is isotropic, with an arbitrary branching ratio of 1% per quark.
  processes:
    - name: t_to_Zq
      fraction: 0.5
      filters: {parton_mt_sum: 470, lepton_pair: true, jet: [0.8, 165]}
      settings: |
        Top:gg2ttbar = on
        Top:qqbar2ttbar = on
        ! Mode 2 is for the top alone, and mode 3 for the antitop.
        6:onMode = 3
        6:addChannel = 2 0.01 100 23 4
        6:addChannel = 2 0.01 100 23 2
        23:onMode = off
        23:onIfAny = 11 13
    - name: tbar_to_Zq
      fraction: 0.5
      filters: {parton_mt_sum: 470, lepton_pair: true, jet: [0.8, 165]}
      settings: |
        Top:gg2ttbar = on
        Top:qqbar2ttbar = on
        6:onMode = 2
        6:addChannel = 3 0.01 100 23 4
        6:addChannel = 3 0.01 100 23 2
        23:onMode = off
        23:onIfAny = 11 13

# ---- Images of one large jet, without a detector

jets_qcd:
  family: jet
  description: Quark and gluon jets
  label: 0
  processes:
    - name: qcd
      filters: {parton_jet: [1.2, 680], jet: [1, 730]}
      settings: |
        HardQCD:all = on
        PhaseSpace:pTHatMin = 400

jets_top:
  family: jet
  description: Hadronic top pairs
  processes:
    - name: top
      filters: {parton_jet: [1.2, 680], jet: [1, 730]}
      settings: |
        Top:gg2ttbar = on
        Top:qqbar2ttbar = on
        PhaseSpace:pTHatMin = 400
        ! Radiation stays below the hard scale, as it does after a matrix-element generator.
        ! Otherwise the leading jet is often a radiated gluon, at any pTHat.
        SpaceShower:pTmaxMatch = 1
        24:onMode = off
        24:onIfAny = 1 2 3 4 5

jets_w:
  family: jet
  description: Hadronic W pairs
  processes:
    - name: w
      filters: {parton_jet: [1.2, 680], jet: [1, 730]}
      settings: |
        WeakDoubleBoson:ffbar2WW = on
        PhaseSpace:pTHatMin = 400
        SpaceShower:pTmaxMatch = 1
        24:onMode = off
        24:onIfAny = 1 2 3 4 5

jets_hz:
  family: jet
  description: HZ, with the Higgs boson to b quarks
  stand_in: >-
    Standard Model HZ, without the EFT operator. The Z decays invisibly, which keeps its leptons
    out of the leading jet; the cross-section is that of Z to ee or mumu.
  processes:
    - name: hz
      branching: 0.336  # B(Z to ee or mumu) / B(Z to neutrinos)
      filters: {parton_jet: [1.2, 680], jet: [1, 730]}
      settings: |
        HiggsSM:ffbar2HZ = on
        PhaseSpace:pTHatMin = 400
        SpaceShower:pTmaxMatch = 1
        25:onMode = off
        25:onIfMatch = 5 -5
        23:onMode = off
        23:onIfAny = 12 14 16

jets_r2:
  family: jet
  description: 3 TeV graviton to hadronic ZZ
  processes:
    - name: r2
      # There is no parton_jet, because a heavy resonance decays after that early filter.
      filters: {jet: [1, 730]}
      settings: |
        ExtraDimensionsG*:all = on
        5100039:m0 = 3000
        5100039:onMode = off
        5100039:onIfMatch = 23 23
        23:onMode = off
        23:onIfAny = 1 2 3 4 5

jets_r3:
  family: jet
  description: 3 TeV graviton to hadronic top pairs
  processes:
    - name: r3
      filters: {jet: [1, 730]}
      settings: |
        ExtraDimensionsG*:all = on
        5100039:m0 = 3000
        5100039:onMode = off
        5100039:onIfAny = 6
        24:onMode = off
        24:onIfAny = 1 2 3 4 5

jets_r4:
  family: jet
  description: 3 TeV graviton to HH to four hadronic W bosons
  processes:
    - name: r4
      filters: {jet: [1, 730]}
      settings: |
        ExtraDimensionsG*:all = on
        5100039:m0 = 3000
        5100039:onMode = off
        5100039:onIfMatch = 25 25
        25:onMode = off
        25:onIfMatch = 24 -24
        24:onMode = off
        24:onIfAny = 1 2 3 4 5

# ---- Dijets, by the LHC Olympics' R&D recipe: no multiparton interactions, and no pile-up

dijets_qcd:
  family: dijet
  description: QCD dijets
  stand_in: The LHC Olympics' cut on pTHat is not published. Ours is 800 GeV.
  label: 0
  processes:
    - name: qcd
      filters: {parton_jet: [1.1, 1080]}
      settings: |
        PartonLevel:MPI = off
        Check:event = off
        HardQCD:all = on
        PhaseSpace:pTHatMin = 800

dijets_two_prong:
  family: dijet
  description: 3.5 TeV W' to particles of 500 and 100 GeV, each to two quarks
  stand_in: The couplings are arbitrary, and so is the cross-section.
  processes:
    - name: two_prong
      settings: |
        PartonLevel:MPI = off
        Check:event = off
        NewGaugeBoson:ffbar2Wprime = on
        34:m0 = 3500
        ! The W and Z bosons, with new masses, play the parts of the new particles X and Y.
        24:m0 = 500
        23:m0 = 100
        Wprime:coup2WZ = 1
        Wprime:vq = 1e-7
        Wprime:aq = 0
        Wprime:vl = 0
        Wprime:al = 0
        24:onMode = off
        24:onIfMatch = 1 2
        24:onIfMatch = 3 4
        23:onMode = off
        23:onIfAny = 1 2 3 4

dijets_three_prong:
  family: dijet
  description: 3.5 TeV W' to particles of 500 and 100 GeV, each to three quarks
  stand_in: The couplings are arbitrary, and so is the cross-section.
  processes:
    - name: three_prong
      settings: |
        PartonLevel:MPI = off
        Check:event = off
        NewGaugeBoson:ffbar2Wprime = on
        34:m0 = 3500
        24:m0 = 500
        23:m0 = 100
        Wprime:coup2WZ = 1
        Wprime:vq = 1e-7
        Wprime:aq = 0
        Wprime:vl = 0
        Wprime:al = 0
        24:oneChannel = 1 1 101 1 2 2
        23:oneChannel = 1 1 101 1 1 2
