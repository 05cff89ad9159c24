// Arithmetic on sizes that come from files. An empty result means overflow.
#pragma once

#include <cstdint>
#include <optional>

namespace kvcontract {

inline std::optional<std::int64_t> checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return std::nullopt;
  return sum;
}

inline std::optional<std::int64_t> checked_subtract(std::int64_t a, std::int64_t b) {
  std::int64_t difference = 0;
  if (__builtin_sub_overflow(a, b, &difference)) return std::nullopt;
  return difference;
}

inline std::optional<std::int64_t> checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return std::nullopt;
  return product;
}

// For count >= 0 and divisor > 0. It cannot overflow.
constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t divisor) {
  return count / divisor + (count % divisor != 0 ? 1 : 0);
}

// For sizes of our own, which are far from overflow.
constexpr std::int64_t round_up(std::int64_t count, std::int64_t unit) {
  return ceil_div(count, unit) * unit;
}

}  // namespace kvcontract
