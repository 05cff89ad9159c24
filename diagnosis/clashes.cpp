#include "diagnosis/clashes.h"

#include <algorithm>

#include "core/checked.h"
#include "core/shape.h"

namespace kvcontract {
namespace {

using Sizes = std::vector<std::int64_t>;

Size product_of(Sizes::const_iterator first, Sizes::const_iterator last) {
  Size product = 1;
  for (; first != last && product; ++first)
    product = checked_multiply(*product, *first == -1 ? 1 : *first);
  return product;
}

// Any run of the new axes may be the wrong one; the rest then tell what it is in the tensor.
std::vector<Clash> reshape_clashes(const Sizes& target, const Sizes& source) {
  const Size whole = product_of(target.begin(), target.end());
  const Size elements = product_of(source.begin(), source.end());
  if (!(whole > 0) || !(elements > 0)) return {};
  const bool is_open = std::count(target.begin(), target.end(), -1) > 0;
  std::vector<Clash> clashes;
  for (auto last = target.end(); last != target.begin(); --last) {
    for (auto first = last; first != target.begin();) {
      const std::int64_t run = *product_of(--first, last);
      const std::int64_t rest = *whole / run;
      if (run > 1 && *elements % rest == 0)
        clashes.push_back({run, *elements / rest, is_open, true});
    }
  }
  return clashes;
}

std::vector<Clash> axis_clashes(Sizes left, Sizes right, bool broadcasts) {
  // ggml pads a shape with ones at its end.
  for (auto [longer, other] : {std::pair(&left, &right), std::pair(&right, &left)}) {
    while (!broadcasts && longer->size() > other->size() && longer->back() == 1) longer->pop_back();
  }
  if (left.size() != right.size() && !broadcasts) {
    const Size left_count = product_of(left.begin(), left.end());
    if (left_count == product_of(right.begin(), right.end())) return {};
    return left.size() > right.size() ? reshape_clashes(left, right) : std::vector<Clash>();
  }
  if (std::is_permutation(left.begin(), left.end(), right.begin(), right.end())) return {};
  std::vector<Clash> clashes;
  bool has_company = false;
  for (auto a = left.rbegin(), b = right.rbegin(); a != left.rend() && b != right.rend();
       ++a, ++b) {
    if (*a == *b) has_company = has_company || *a > 1;
    if (*a != *b && std::min(*a, *b) > (broadcasts ? 1 : 0)) clashes.push_back({*a, *b});
  }
  for (Clash& clash : clashes) clash.has_company = has_company && clashes.size() == 1;
  return clashes;
}

}  // namespace

std::vector<Clash> clashes_in(const LoggedError& error) {
  const Sizes& left = error.left;
  const Sizes& right = error.right;
  switch (error.message->kind) {
    using enum Message::Kind;
    case equal:
    case broadcast:
      return axis_clashes(left, right, error.message->kind == broadcast);
    case reshape:
      return reshape_clashes(left, right);
    case product: {
      const std::int64_t inner = right[right.size() - std::min<std::size_t>(right.size(), 2)];
      if (left.back() != inner) return axis_clashes({left.back()}, {inner}, false);
      if (left.size() < 3 || right.size() < 3) return {};
      return axis_clashes({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2}, true);
    }
    case parts: {
      Size sum = 0;
      for (const std::int64_t part : left) sum = sum ? checked_add(*sum, part) : sum;
      return sum ? axis_clashes({*sum}, {right[0]}, false) : std::vector<Clash>();
    }
    case index:
    case limit:
      break;
  }
  return {};
}

}  // namespace kvcontract
