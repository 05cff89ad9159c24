#include "readers/dotted_keys.h"

namespace kvcontract {
namespace {

using KeyIterator = Value::Map::const_iterator;

// Each level costs a map, for as little as one byte of the file. Real keys have up to five.
constexpr std::uint64_t most_key_levels = 8;

// The keys in [first, last) all start with `prefix`.
Value nest_range(const Value::Map& flat, KeyIterator first, KeyIterator last,
                 const std::string& prefix, const std::string& file, std::uint64_t depth) {
  Value::Map nested;
  while (first != last) {
    const std::string& key = first->first;
    const std::size_t dot = key.find('.', prefix.size());
    const std::string parent = key.substr(0, dot);
    if (dot == std::string::npos || depth == most_key_levels || flat.contains(parent)) {
      nested.emplace(key.substr(prefix.size()), first->second);
      ++first;
      continue;
    }
    const auto group_end = flat.lower_bound(parent + static_cast<char>('.' + 1));
    nested.emplace(parent.substr(prefix.size()),
                   nest_range(flat, first, group_end, parent + '.', file, depth + 1));
    first = group_end;
  }
  const std::string own_key = prefix.substr(0, prefix.empty() ? 0 : prefix.size() - 1);
  return Value(std::move(nested)).from(Origin{.file = file, .key = own_key});
}

}  // namespace

Value nest_dotted_keys(const Value::Map& flat, const std::string& file) {
  return nest_range(flat, flat.begin(), flat.end(), "", file, 0);
}

}  // namespace kvcontract
