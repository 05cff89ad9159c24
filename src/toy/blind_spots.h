// Which mistakes a model's sizes would let pass.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/model.h"
#include "resolve/deployment.h"

namespace kvcontract {

// A deployed model as a toy must keep it, or tell it apart.
struct SizeProfile {
  std::set<LayerKind> kinds;
  // The counts of each layer that attends and is unlike those before it, and of the deployment.
  std::vector<Value::Map> layers;
  std::int64_t first_attending_layer = 0;

  std::set<std::int64_t> values_of(std::string_view quantity) const;
};

// The binding's model must lack nothing.
SizeProfile profile_of(Binding& binding);

struct BlindSpots {
  std::vector<std::string> confusions;   // known mistakes that change nothing, in any layer
  std::vector<std::string> equal_sizes;  // other quantities that share a value
  int coincidences = 0;  // among all that should differ, whether or not it has a name
};

BlindSpots blind_spots_of(const SizeProfile& profile);

}  // namespace kvcontract
