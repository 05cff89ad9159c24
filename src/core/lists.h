// For lists so short, or so ordered, that a set would not do.
#pragma once

#include <algorithm>
#include <iterator>

namespace kvcontract {

template <class List, class Item>
bool contains(const List& list, const Item& item) {
  return std::find(std::begin(list), std::end(list), item) != std::end(list);
}

template <class List, class Item>
void add_once(List& list, const Item& item) {
  if (!contains(list, item)) list.emplace_back(item);
}

}  // namespace kvcontract
