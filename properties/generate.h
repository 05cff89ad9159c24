// From decisions to a case. RapidCheck's random stream and libFuzzer's bytes both come through
// here.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/implementation.h"
#include "properties/case.h"
#include "properties/choices.h"
#include "properties/space.h"

namespace kvcontract {

// One thing to establish: a property of an operation, on a kind of layer.
struct Topic {
  Operation operation = Operation::decode;
  Property property = Property::paged_equals_dense;
  std::size_t layer_kind = 0;

  bool operator==(const Topic&) const = default;
};

bool provides(const Implementation& implementation, Operation operation);

// Those that the space asks for and the implementation can be asked, the most basic first.
std::vector<Topic> topics_of(const Space& space, const Implementation& implementation);

struct Drawn {
  std::optional<Case> test;
  std::string refusal;  // if there is none: what was most often wrong with those tried
};

// A runnable case on the topic, within the space.
Drawn draw_case(const Space& space, const Topic& topic, Choices& choices);

// Any bytes are acceptable. Empty if they lead to no runnable case.
std::optional<Case> decode_case(const Space& space, const Implementation& implementation,
                                std::span<const std::uint8_t> bytes);

}  // namespace kvcontract
