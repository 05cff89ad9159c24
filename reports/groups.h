#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace kvcontract {

// Subjects, by what they have in common, in the order of the first of each.
class Groups {
 public:
  void add(const std::string& key, const std::string& subject) {
    const auto [position, added] = positions_.emplace(key, all.size());
    if (added) all.emplace_back(key, std::vector<std::string>());
    all[position->second].second.push_back(subject);
  }

  std::vector<std::pair<std::string, std::vector<std::string>>> all;

 private:
  std::map<std::string, std::size_t> positions_;
};

}  // namespace kvcontract
