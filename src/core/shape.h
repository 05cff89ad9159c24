#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kvcontract {

// Outermost axis first. An empty size is dynamic, or stated by nothing.
using Size = std::optional<std::int64_t>;
using Shape = std::vector<Size>;

// "?x1048576"
std::string to_string(const Shape& shape);

// Empty if a size is, or on overflow.
Size element_count(const Shape& shape);

// One named size within an axis: 8 "KV heads".
struct Factor {
  std::string axis;
  std::string unit;
  Size size;
};

// An axis as a contract states it: a product that can show its arithmetic.
struct Product {
  std::vector<Factor> factors;

  Size size() const;
  // The product of the factors that are known. Empty on overflow.
  Size known_part() const;
};

using FactoredShape = std::vector<Product>;

Shape sizes_of(const FactoredShape& shape);

// "16 tokens", or "? pages".
std::string to_string(const Factor& factor);
// "[? pages, 32 layers * 2 * 16 tokens]"
std::string to_string(const FactoredShape& shape);

}  // namespace kvcontract
