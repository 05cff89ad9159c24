// Finds the wrong key: the one whose change mends the most comparisons and breaks none.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "check/comparison.h"
#include "check/mistakes.h"
#include "resolve/deployment.h"

namespace kvcontract {

struct Repair {
  Patch patch;
  std::set<std::string> mended;  // ids of comparisons
  Comparisons after;
  std::set<std::int64_t>
      working_values;  // of the key, if it is a count; several if none stands out

  std::string quantity;     // that the key decides; may be empty
  bool is_own_key = false;  // the key is that quantity, and not something that it derives from
  Value was;
  Value becomes;
  std::optional<KnownMistake> mistake;          // a known one that gives the old value
  std::optional<std::size_t> head_size_rarity;  // afterwards
  int authority = 0;                            // of the key's file; a runtime's has the least
};

// The repairs that mend the most of `open`, which are mismatches under the `applied` patches. There
// are several if the evidence cannot choose, and the most plausible is first. None changes a key
// that is to be `kept`.
std::vector<Repair> best_repairs(const Deployment& deployment, const std::vector<Patch>& applied,
                                 const Comparisons& current,
                                 const std::vector<const Comparison*>& open,
                                 const std::vector<Key>& kept);

}  // namespace kvcontract
