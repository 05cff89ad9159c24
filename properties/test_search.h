// For tests and benchmarks: what the search is tried on, and its result as text.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "properties/mistakes/imitation.h"
#include "properties/search.h"

namespace kvcontract {

// The shrunk failure, or that nothing was tested. Empty if every property held.
inline std::string faults_in(const Implementation& implementation, const Space& space,
                             std::int64_t cases, std::uint64_t seed = 0) {
  const SearchResult result = search(implementation, space, {.seed = seed, .cases = cases});
  if (result.failure) return to_string(*result.failure);
  if (result.cases() > 0) return {};
  return "nothing was tested: " +
         (result.coverage.empty() ? "no operation is provided" : result.coverage[0].obstacle);
}

inline std::span<const Design> sound_designs() {
  constexpr std::int64_t unsplit = std::int64_t{1} << 40;
  static constexpr Design designs[] = {
      {},
      {.name = "token by token", .tile_tokens = 1, .split_tokens = unsplit},
      {"flash", 64, unsplit, /*newest_first=*/true, /*base_two=*/true, /*rounds=*/true},
      {.name = "rounded splits", .tile_tokens = 4, .split_tokens = 8, .rounds = true},
      {.name = "tf32 operands", .precision = Precision::tf32},
      {.name = "f16 operands", .rounds = true, .precision = Precision::f16},
      {.name = "bf16 operands", .rounds = true, .precision = Precision::bf16},
  };
  return designs;
}

// Attention with every feature, and the precision that the design has to declare.
inline Space space_for(const Design& design) {
  Space space = space_with_every_feature();
  space.fix("operation", {"decode", "prefill", "mixed"});
  space.fix("precision", {std::string(precision_names[static_cast<int>(design.precision)])});
  return space;
}

// The default space for the mistake's operation, with the feature that it needs.
inline Space space_to_show(const KernelMistake& known) {
  Space space;
  space.fix("operation", {std::string(name_of(known.operation))});
  if (known.needs) space.features.insert(*known.needs);
  return space;
}

}  // namespace kvcontract
