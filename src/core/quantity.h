// The quantities that every contract shares. Their names are public interface.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/value.h"

namespace kvcontract {

struct Quantity {
  enum class Owner { model, deployment };
  enum class Type { count, number, dtype };

  std::string_view name;
  std::string_view noun;  // follows a number: "KV heads"
  Owner owner;
  Type type = Type::count;
  std::int64_t most = 0;   // of a count; far above any real model, so more is a damaged file
  std::int64_t least = 1;  // 0 where a layer may have none

  // `value` as this quantity holds it: 4096.0 is 4096, and "half" is "f16". Unknown, absent and
  // null pass through. Throws InputError, at the value's origin, for anything else.
  Value accept(const Value& value) const;
};

std::span<const Quantity> quantities();
const Quantity* find_quantity(std::string_view name);
bool is_model_quantity(std::string_view name);

}  // namespace kvcontract
