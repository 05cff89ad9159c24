#include "core/shape.h"

#include "core/checked.h"
#include "core/text.h"

namespace kvcontract {
namespace {

std::string size_text(const Size& size) { return size ? std::to_string(*size) : "?"; }

}  // namespace

std::string to_string(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const Size& size : shape) sizes.push_back(size_text(size));
  return shape.empty() ? "scalar" : join(sizes, "x");
}

Size element_count(const Shape& shape) {
  Size count = 1;
  for (const Size& size : shape) count = count && size ? checked_multiply(*count, *size) : Size();
  return count;
}

Size Product::size() const {
  for (const Factor& factor : factors) {
    if (!factor.size) return std::nullopt;
  }
  return known_part();
}

Size Product::known_part() const {
  Size part = 1;
  for (const Factor& factor : factors) {
    if (part && factor.size) part = checked_multiply(*part, *factor.size);
  }
  return part;
}

Shape sizes_of(const FactoredShape& shape) {
  Shape sizes;
  for (const Product& axis : shape) sizes.push_back(axis.size());
  return sizes;
}

std::string to_string(const Factor& factor) {
  if (factor.unit.empty()) return size_text(factor.size);
  std::string text = size_text(factor.size) + ' ' + factor.unit;
  if (factor.size == 1 && text.ends_with('s')) text.pop_back();
  return text;
}

std::string to_string(const FactoredShape& shape) {
  std::vector<std::string> axes;
  for (const Product& axis : shape) {
    std::vector<std::string> factors;
    for (const Factor& factor : axis.factors) factors.push_back(to_string(factor));
    axes.push_back(join(factors, " * "));
  }
  return '[' + join(axes, ", ") + ']';
}

}  // namespace kvcontract
