#include "resolve/deployment.h"

#include <algorithm>

namespace kvcontract {

bool Deployment::has_runtime_file() const {
  return std::ranges::any_of(runtime_files,
                             [](const auto& file) { return file.second.document != nullptr; });
}

Binding::Binding(const Deployment& given, std::vector<Patch> patches, const Value& settings)
    : deployment(given),
      evaluation(std::move(patches)),
      runtime(evaluation, *given.runtime, given.runtime_files, settings, bind_models(settings)) {}

FamilyScope* Binding::bind_models(const Value& settings) {
  for (const DeployedModel& model : deployment.models) {
    models.emplace_back(evaluation, model.file, settings);
  }
  return models.empty() ? nullptr : &models.front();
}

}  // namespace kvcontract
