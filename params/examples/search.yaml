# A whole search on simulated stand-in data:  hepqml run 09 --params search.yaml
# Half of `sm` is the simulation. The "data" are its other half, with 6% more charged hadrons, and
# a tenth of `higgs`. Re-decays of one generated event stay in the same half.
background: {path: sm, cut: generator_event % 2 == 0}
data:
  - {path: sm, cut: generator_event % 2 == 1, define: {nChHad: nChHad * 1.06}}
  - {path: higgs, cut: generator_event % 10 == 0}
signals: [higgs, graviton, leptoquark]
variations:
  jet scale: {HT: HT * 1.03, METp: METp * 1.03}
  b-tag efficiency: {weight: 1 + 0.1 * bJets}
