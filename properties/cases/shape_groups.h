// A user's kernel may compile for each shape, and may take only a few. So cases come in groups that
// share their heads, channels, page size and dtypes. Each shape follows from the seed and from what
// the kernel declines, so every job arrives at the same ones.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "properties/cases/generate.h"
#include "properties/properties.h"

namespace kvcontract {

// The case cut to a few tokens, if the space allows. It is quick, and unlikely to hang.
Case with_few_tokens(const Space& space, Case test);

class ShapeGroups {
 public:
  struct Group {
    Topic topic;
    bool large = false;
    std::int64_t number = 0;
  };
  using Probe = std::function<Outcome::Kind(const Case&)>;

  ShapeGroups(const Space& space, std::uint64_t seed) : space_(space), seed_(seed) {}

  // Null if none can be drawn.
  const Case* of(const Group& group);

  // What to try in turn where the kernel declines the group's own shape. It may `probe` the kernel
  // with small cases, and stops at the first that fails.
  std::vector<Case> fallback_shapes(const Group& group, const Probe& probe);

 private:
  struct Survey {
    std::int64_t probes = 0;
    std::vector<Case> accepted;
  };

  std::optional<Case> draw(Topic topic, bool large, std::int64_t number,
                           std::uint64_t stream) const;

  const Space& space_;
  std::uint64_t seed_;
  // The latest group's number and shape, for large cases or others, on each kind of layer.
  std::map<std::pair<bool, std::size_t>, std::pair<std::int64_t, std::optional<Case>>> latest_;
  std::map<std::size_t, Survey> surveys_;  // by kind of layer
};

}  // namespace kvcontract
