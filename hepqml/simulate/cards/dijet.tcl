# Changes to Delphes's delphes_card_CMS.tcl, which is read first. Only the particle flow is needed.

set ExecutionPath {
  ParticlePropagator
  ChargedHadronTrackingEfficiency ElectronTrackingEfficiency MuonTrackingEfficiency
  ChargedHadronMomentumSmearing ElectronMomentumSmearing MuonMomentumSmearing
  TrackMerger ECal HCal EFlowMerger
}

# As in the LHC Olympics' card. Otherwise the products of strange hadrons that decay beyond the
# tracker are lost, and with them several percent of a TeV jet's energy.
set ParticlePropagator::RadiusMax 20000
set ParticlePropagator::HalfLengthMax 20000
