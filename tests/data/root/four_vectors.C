// Writes four_vectors.root, since uproot cannot write these classes: root -l -b -q four_vectors.C+
// Event i has a particle of pT 30 + i, eta 0.5, phi 1 and mass 91, and lists of 2 - i copies of it.
#include <vector>

#include "Math/Vector4D.h"
#include "TClonesArray.h"
#include "TFile.h"
#include "TLorentzVector.h"
#include "TTree.h"

using namespace ROOT::Math;

#ifdef __ROOTCLING__
#pragma link C++ class std::vector<TLorentzVector>+;
#pragma link C++ class std::vector<ROOT::Math::PtEtaPhiMVector>+;
#endif

void write_tree(const char *name, int split) {
  TTree tree(name, "");
  TLorentzVector Z;
  PtEtaPhiMVector polar;
  PtEtaPhiEVector polar_e;
  PxPyPzEVector cartesian;
  PxPyPzMVector cartesian_m;
  std::vector<TLorentzVector> muons;
  std::vector<PtEtaPhiMVector> jets;
  std::vector<PxPyPzEVector> taus;
  auto clones = new TClonesArray("TLorentzVector");
  tree.Branch("Z", &Z, 32000, split);
  tree.Branch("dotted.", &polar, 32000, split);
  tree.Branch("polar", &polar, 32000, split);
  tree.Branch("polar_e", &polar_e, 32000, split);
  tree.Branch("cartesian", &cartesian, 32000, split);
  tree.Branch("cartesian_m", &cartesian_m, 32000, split);
  tree.Branch("muons", &muons, 32000, split);
  tree.Branch("jets", &jets, 32000, split);
  tree.Branch("taus", &taus, 32000, split);
  tree.Branch("clones", &clones, 32000, split);
  for (int i = 0; i < 3; i++) {
    Z.SetPtEtaPhiM(30 + i, 0.5, 1, 91);
    polar = PtEtaPhiMVector(30 + i, 0.5, 1, 91);
    polar_e = polar, cartesian = polar, cartesian_m = polar;
    muons.assign(2 - i, Z), jets.assign(2 - i, polar), taus.assign(2 - i, cartesian);
    clones->Clear();
    for (int j = 0; j < 2 - i; j++) new ((*clones)[j]) TLorentzVector(Z);
    tree.Fill();
  }
  tree.Write();
}

void four_vectors() {
  TFile file("four_vectors.root", "RECREATE");
  write_tree("split", 99);
  write_tree("whole", 0);
}
