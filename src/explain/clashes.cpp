#include "explain/clashes.h"

#include <algorithm>
#include <iterator>

#include "core/checked.h"
#include "core/shape.h"

namespace kvcontract {
namespace {

// A size of 0 is what is left of too few heads among too many shards, so it is as open as -1.
bool is_open_size(std::int64_t size) { return size < 1; }

Size product_of(Sizes::const_iterator first, Sizes::const_iterator last) {
  Size product = 1;
  for (; first != last && product; ++first)
    product = checked_multiply(*product, is_open_size(*first) ? 1 : *first);
  return product;
}

// Any run of the new axes may be the wrong one; the rest then tell what it is in the tensor.
std::vector<Clash> reshape_clashes(const Sizes& target, const Sizes& source) {
  const Size whole = product_of(target.begin(), target.end());
  const Size elements = product_of(source.begin(), source.end());
  if (!whole || !elements || std::ranges::any_of(source, is_open_size)) return {};
  const auto kind = std::ranges::any_of(target, is_open_size) ? Clash::Kind::right_is_multiple
                                                              : Clash::Kind::plain;
  std::vector<Clash> clashes;
  for (auto last = target.end(); last != target.begin(); --last) {
    for (auto first = last; first != target.begin();) {
      const std::int64_t run = product_of(--first, last).value_or(1);
      const std::int64_t rest = *whole / run;
      if (run > 1 && *elements % rest == 0) clashes.push_back({run, *elements / rest, kind});
    }
  }
  return clashes;
}

// The sizes of `own` that `other` lacks, wherever they stand.
Sizes sizes_only_in(Sizes own, Sizes other) {
  std::ranges::sort(own);
  std::ranges::sort(other);
  Sizes rest;
  std::ranges::set_difference(own, other, std::back_inserter(rest));
  return rest;
}

std::vector<Clash> axis_clashes(Sizes left, Sizes right, bool broadcasts) {
  // ggml pads a shape with ones at its end.
  for (auto [longer, other] : {std::pair(&left, &right), std::pair(&right, &left)}) {
    while (!broadcasts && longer->size() > other->size() && longer->back() == 1) longer->pop_back();
  }
  if (left.size() != right.size() && !broadcasts) {
    if (product_of(left.begin(), left.end()) == product_of(right.begin(), right.end())) return {};
    if (left.size() > right.size()) return reshape_clashes(left, right);
    std::vector<Clash> clashes = reshape_clashes(right, left);
    std::erase_if(clashes, [](const Clash& clash) { return clash.kind != Clash::Kind::plain; });
    for (Clash& clash : clashes) std::swap(clash.left, clash.right);
    return clashes;
  }
  const Sizes left_only = sizes_only_in(left, right);
  const Sizes right_only = sizes_only_in(right, left);
  if (left_only.empty() && right_only.empty()) return {};
  std::vector<Clash> clashes;
  for (auto a = left.rbegin(), b = right.rbegin(); a != left.rend() && b != right.rend();
       ++a, ++b) {
    if (*a != *b && std::min(*a, *b) > (broadcasts ? 1 : 0)) clashes.push_back({*a, *b});
  }
  if (clashes.size() < 2) return clashes;
  for (Clash& clash : clashes) clash.is_whole = false;
  // The two may also differ in the order of their axes.
  if (left_only.size() == 1 && right_only.size() == 1 && std::min(left_only[0], right_only[0]) > 0)
    clashes.push_back({.left = left_only[0], .right = right_only[0], .is_whole = left.size() == 2});
  return clashes;
}

std::vector<Clash> size_clash(Size left, Size right) {
  return left && right ? axis_clashes({*left}, {*right}, false) : std::vector<Clash>();
}

std::vector<Clash> part_clashes(const Sizes& parts, std::int64_t whole,
                                std::int64_t tensor_parallel) {
  Size sum = 0;
  for (const std::int64_t part : parts) sum = sum ? checked_add(*sum, part) : sum;
  std::vector<Clash> clashes = size_clash(sum, whole);
  // A start and a length: the slice of one shard, among others of that length.
  if (parts.size() == 2 && tensor_parallel > 1 && parts[1] > 0 && parts[0] % parts[1] == 0) {
    std::ranges::copy(size_clash(checked_multiply(parts[1], tensor_parallel), whole),
                      std::back_inserter(clashes));
  }
  return clashes;
}

}  // namespace

std::vector<Clash> clashes_in(const LoggedError& error, std::int64_t tensor_parallel) {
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
      if (left.back() != inner) return size_clash(left.back(), inner);
      if (left.size() < 3 || right.size() < 3) return {};
      return axis_clashes({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2}, true);
    }
    case channels:
      return size_clash(left.back(), right.back());
    case rotary:
      return size_clash(left.back(), checked_multiply(right.back(), 2));
    case parts:
      return part_clashes(left, right[0], tensor_parallel);
    case index:
      if (const Size least = checked_add(left[0], 1); least > right[0] && right[0] > 0)
        return {{*least, right[0], Clash::Kind::left_is_least}};
      break;
    case limit:
    case division:
      break;
  }
  return {};
}

}  // namespace kvcontract
