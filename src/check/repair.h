// Finds the wrong key: the one whose change mends the most comparisons and breaks none.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "check/compare.h"
#include "check/mistakes.h"

namespace kvcontract {

using Mismatches = std::vector<const Comparison*>;

struct Repair {
  Patch patch;
  Checked after;
  std::set<std::string> mended;           // ids of comparisons
  std::set<std::int64_t> working_values;  // of the key, if it is a count

  std::string quantity;  // that the key decides; may be empty
  Value was;
  std::optional<KnownMistake> mistake;  // a known one that gives the old value
  Objections objections;

  bool is_of_runtime() const { return objections.authority == 0; }
};

// The repairs that mend the most of `open`, ranked. There are several if the evidence cannot
// choose. None changes a key that is to be `kept`.
std::vector<Repair> best_repairs(const Checked& current, const Mismatches& open,
                                 const std::vector<Key>& kept);

// The one finding for all that the first of `repairs` mends. The others are shown as what could be
// wrong instead.
Finding finding_of(const std::vector<Repair>& repairs, const Checked& current, Mismatches open);

// Values worth trying for the keys that went into the clues. They are solved from the two sides of
// each mismatch, or else guessed, as rounding may hide the solution.
std::vector<Patch> trial_patches(const Mismatches& clues, const Contract& runtime, bool guessed);

}  // namespace kvcontract
