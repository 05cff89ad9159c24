// The sizes and features that a run's cases had, so that a pass can say what it covered.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string_view>

#include "properties/cases/case.h"
#include "properties/cases/space.h"

namespace kvcontract {

struct Reach {
  struct Range {
    std::int64_t least = 0;
    std::int64_t most = 0;
  };
  std::map<std::string_view, Range> sizes;  // by quantity
  std::set<Element> cache_elements;
  std::map<Feature, std::int64_t> cases_with;
  std::map<std::string_view, std::int64_t> steps;  // of sequences of operations, by kind

  void add(const Case& test);
  void add(const Reach& other);

 private:
  void widen(std::string_view quantity, std::int64_t size);
};

}  // namespace kvcontract
