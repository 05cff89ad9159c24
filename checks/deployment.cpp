#include "checks/deployment.h"

namespace kvcontract {

Binding::Binding(const Deployment& given, std::vector<Patch> patches)
    : deployment(given),
      evaluation(std::move(patches)),
      runtime(evaluation, *given.runtime, given.runtime_files, given.settings, bind_models()) {}

FamilyScope* Binding::bind_models() {
  for (const DeployedModel& model : deployment.models) {
    models.emplace_back(evaluation, model.file, deployment.settings);
  }
  return models.empty() ? nullptr : &models.front();
}

}  // namespace kvcontract
