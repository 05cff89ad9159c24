// Which tokens a query attends to.
#pragma once

#include <cstdint>

namespace kvcontract {

struct Mask {
  enum class Kind {
    none,    // every token, later ones too
    causal,  // its own token and all before
    window,  // the newest `tokens` of those
    chunk,   // those that are in its own chunk of `tokens`
  };

  Kind kind = Kind::causal;
  std::int64_t tokens = 0;  // of a window or a chunk

  static constexpr Mask none() { return {Kind::none}; }
  static constexpr Mask causal() { return {Kind::causal}; }
  static constexpr Mask window(std::int64_t tokens) { return {Kind::window, tokens}; }
  static constexpr Mask chunk(std::int64_t tokens) { return {Kind::chunk, tokens}; }

  // Whether old tokens drop out of sight, so that a cache need not keep them.
  constexpr bool is_local() const { return kind == Kind::window || kind == Kind::chunk; }

  // The oldest position that the query at `position` attends to.
  constexpr std::int64_t first_visible(std::int64_t position) const {
    if (kind == Kind::window) return position < tokens ? 0 : position - tokens + 1;
    return kind == Kind::chunk ? position - position % tokens : 0;
  }

  constexpr bool operator==(const Mask&) const = default;
};

}  // namespace kvcontract
