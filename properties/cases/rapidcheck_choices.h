#pragma once

#include <rapidcheck/Random.h>

#include "properties/cases/choices.h"

namespace kvcontract {

// Different `number`s of one seed are unrelated.
class RapidCheckChoices final : public Choices {
 public:
  RapidCheckChoices(std::uint64_t seed, std::uint64_t number, std::uint64_t stream = 0)
      : random_(rc::Random::Key{seed, number, stream, 0}) {}
  std::uint64_t below(std::uint64_t count) override { return random_.next() % count; }

 private:
  rc::Random random_;
};

}  // namespace kvcontract
