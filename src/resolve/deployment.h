#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "core/report.h"
#include "language/runtime_scope.h"
#include "readers/paths.h"
#include "resolve/settings.h"
#include "resolve/stored_weights.h"

namespace kvcontract {

struct DeployedModel {
  RecognisedModel file;
  std::vector<StoredWeights> weights;
};

// The inputs that describe one deployment, each recognised for what it is. It points into the
// library that it was gathered with.
struct Deployment {
  std::shared_ptr<const Evidence> evidence;
  std::vector<DeployedModel> models;  // the first is served; any others are that model again

  // With no runtime named or recognised, the generic one sizes the memory and checks nothing.
  const Contract* runtime = nullptr;
  bool has_runtime = false;
  ByName<RuntimeFile> runtime_files;
  std::vector<StoredWeights> runtime_weights;
  std::vector<std::string> modelled_words;  // of the runtime's flags

  Value settings;
  std::vector<Observation> observations;
  std::vector<std::string> waived_rules;

  // Its name and runtime, and what the files showed before any was compared.
  Report opening;
  bool plots_memory = false;

  // Flags are not a file.
  bool has_runtime_file() const;
};

// A deployment's contracts, ready to be evaluated.
class Binding {
 public:
  explicit Binding(const Deployment& given, std::vector<Patch> patches = {})
      : Binding(given, std::move(patches), given.settings) {}
  // With other settings in place of the deployment's.
  Binding(const Deployment& given, std::vector<Patch> patches, const Value& settings);

  const Deployment& deployment;
  Evaluation evaluation;
  std::deque<FamilyScope> models;
  RuntimeScope runtime;

 private:
  FamilyScope* bind_models(const Value& settings);
};

}  // namespace kvcontract
