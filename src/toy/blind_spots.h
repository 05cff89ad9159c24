// Which mistakes a model's sizes would let pass.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/model.h"
#include "resolve/resolved.h"

namespace kvcontract {

// The kinds of layer that a toy must keep, and the sizes that it must tell apart.
struct SizeProfile {
  std::set<LayerKind> kinds;
  // The counts of each layer that attends and is unlike those before it, and of the deployment.
  std::vector<Value::Map> layers;
  std::int64_t first_attending_layer = 0;

  std::set<std::int64_t> values_of(std::string_view quantity) const;
};

// It must have a model.
SizeProfile profile_of(const Resolved& resolved);

struct BlindSpots {
  std::vector<std::string> confusions;   // known mistakes that change nothing, in any layer
  std::vector<std::string> equal_sizes;  // other quantities that share a value
  int coincidences = 0;  // among all that should differ, whether or not it has a name
};

BlindSpots blind_spots_of(const SizeProfile& profile);

}  // namespace kvcontract
