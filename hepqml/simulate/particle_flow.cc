// Pythia and Delphes in one process: `particle_flow SETTINGS CARD EVENTS TRIES R EARLY_PT PT`.
// A sample of 200,000 events cannot afford to pass its particles through Python and text files.
// It keeps events whose particle-flow candidates hold a jet above PT, and writes doubles:
//   particles.bin  pT, eta and phi of each candidate
//   events.bin     each event's number, pTHat and number of candidates
//   totals.bin     the events tried, and their cross-section in pb

#include <fstream>
#include <initializer_list>

#include "ExRootAnalysis/ExRootConfReader.h"
#include "Pythia8/Pythia.h"
#include "TObjArray.h"
#include "classes/DelphesClasses.h"
#include "classes/DelphesFactory.h"
#include "modules/Delphes.h"

bool has_jet(const Pythia8::Event &event, double radius, double min_pt) {
  Pythia8::SlowJet finder(-1, radius, min_pt, 6.0, 1, 2);  // anti-kt, on all final particles
  finder.analyze(event);
  return finder.sizeJet() > 0;
}

// Drops hopeless events once the shower has reached 50 GeV. Pythia's cross-section counts them.
struct EarlyVeto : Pythia8::UserHooks {
  double radius, min_pt;
  EarlyVeto(double radius, double min_pt) : radius(radius), min_pt(min_pt) {}
  bool canVetoPT() override { return min_pt > 0; }
  double scaleVetoPT() override { return 50.0; }
  bool doVetoPT(int, const Pythia8::Event &event) override {
    return !has_jet(event, radius, min_pt);
  }
};

void put(std::ofstream &file, std::initializer_list<double> values) {
  file.write(reinterpret_cast<const char *>(values.begin()), values.size() * sizeof(double));
}

int main(int, char **arguments) {
  const int wanted = atoi(arguments[3]), max_tries = atoi(arguments[4]);
  Pythia8::Pythia pythia("", false);
  pythia.setUserHooksPtr(std::make_shared<EarlyVeto>(atof(arguments[5]), atof(arguments[6])));
  if (!pythia.readFile(arguments[1]) || !pythia.init()) {
    std::cerr << "Pythia cannot start with these settings" << std::endl;
    return 1;
  }
  ExRootConfReader card;
  card.ReadFile(arguments[2]);
  auto *detector = new Delphes("Delphes");
  detector->SetConfReader(&card);
  TObjArray *stable = detector->ExportArray("stableParticles");
  detector->InitTask();
  TObjArray *flow = detector->ImportArray("EFlowMerger/eflow");

  std::ofstream particles("particles.bin"), events("events.bin"), totals("totals.bin");
  Pythia8::Event seen = pythia.event;
  for (int number = 0, kept = 0; number < max_tries && kept < wanted; ++number) {
    if (!pythia.next()) continue;
    detector->Clear();
    for (const auto &particle : pythia.event) {
      if (!particle.isFinal() || !particle.isVisible()) continue;
      Candidate *made = detector->GetFactory()->NewCandidate();
      made->PID = particle.id();
      made->Status = 1;
      made->Charge = particle.charge();
      made->Mass = particle.m();
      made->Momentum.SetPxPyPzE(particle.px(), particle.py(), particle.pz(), particle.e());
      made->Position.SetXYZT(particle.xProd(), particle.yProd(), particle.zProd(), particle.tProd());
      stable->Add(made);
    }
    detector->ProcessTask();
    seen.clear();
    for (TObject *candidate : *flow) {
      const TLorentzVector &p = static_cast<Candidate *>(candidate)->Momentum;
      seen.append(22, 1, 0, 0, p.Px(), p.Py(), p.Pz(), p.P());  // massless
    }
    if (!has_jet(seen, 1.0, atof(arguments[7]))) continue;
    for (const auto &particle : seen) put(particles, {particle.pT(), particle.eta(), particle.phi()});
    put(events, {double(number), pythia.info.pTHat(), double(seen.size())});
    ++kept;
  }
  const double tried = pythia.info.nSelected();
  put(totals, {tried, 1e9 * pythia.info.sigmaGen() * tried / pythia.info.nAccepted()});
}
