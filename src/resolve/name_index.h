#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace kvcontract {

// Finds items by their `name`. It is one flat array, as the nodes of std::unordered_map took a
// fifth of the time to check 140,000 tensors.
template <class Item>
class NameIndex {
 public:
  explicit NameIndex(std::size_t most_items) : slots_(std::bit_ceil(3 * most_items + 1)) {}

  // The first of a name is kept. There is room for each item to be renamed and added again once.
  void add(const Item& item) {
    const std::size_t hash = std::hash<std::string_view>()(item.name);
    Slot& slot = slots_[position_of(item.name, hash)];
    if (slot.item == nullptr) slot = {hash, &item};
  }

  const Item* find(std::string_view name) const {
    return slots_[position_of(name, std::hash<std::string_view>()(name))].item;
  }

 private:
  struct Slot {
    std::size_t hash = 0;
    const Item* item = nullptr;
  };

  // Of that name's slot, or else of the empty one that it would take.
  std::size_t position_of(std::string_view name, std::size_t hash) const {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = hash & mask;
    while (slots_[at].item != nullptr && (slots_[at].hash != hash || slots_[at].item->name != name))
      at = (at + 1) & mask;
    return at;
  }

  std::vector<Slot> slots_;
};

}  // namespace kvcontract
