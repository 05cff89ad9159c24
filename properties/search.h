// Tries cases until one fails, and shrinks that one.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "kernels/implementation.h"
#include "properties/generate.h"
#include "properties/properties.h"
#include "properties/space.h"

namespace kvcontract {

// The search ends at whichever limit comes first. A seed gives the same cases on any machine.
struct Effort {
  std::uint64_t seed = 0;
  std::int64_t cases = std::numeric_limits<std::int64_t>::max();
  double seconds = std::numeric_limits<double>::infinity();  // and as long again, to shrink
};

struct Coverage {
  Topic topic;
  std::int64_t cases = 0;  // that ran to a verdict
  std::int64_t declined = 0;
  std::string obstacle;  // why a case was declined, or why none could be drawn
};

struct Counterexample {
  Case test;
  Outcome outcome;
};

struct SearchResult {
  std::vector<Coverage> coverage;
  std::int64_t longest_sequence = 0;
  std::optional<Counterexample> failure;

  std::int64_t cases() const;
  std::int64_t declined() const;
};

SearchResult search(const Implementation& implementation, const Space& space, const Effort& effort);

// For tests: the shrunk failure, or that nothing was tested. Empty if every property held.
//
//   EXPECT_EQ(faults_in(implementation, space_with_every_feature(), 1000), "");
std::string faults_in(const Implementation& implementation, const Space& space, std::int64_t cases,
                      std::uint64_t seed = 0);

// What was violated, the first wrong element, and the case's replay text.
std::string to_string(const Counterexample& failure);

}  // namespace kvcontract
