// The mistakes that people make with a model's sizes. confusions.toml lists them.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "check/ranking.h"
#include "language/scope.h"

namespace kvcontract {

// An entry of confusions.toml.
struct Confusion {
  std::string quantity;
  Expression used;
  std::string factor;
  Template story;
  bool is_rare = false;
  std::string hidden_by;  // empty for one that no choice of sizes hides, or that another mirrors
};

// The most frequent first.
const std::vector<Confusion>& known_confusions();

// A known mistake, as the wrong value that it gives a quantity.
struct KnownMistake {
  std::string quantity;
  Value wrong_value;
  Cause cause;
  std::string story;
  bool is_rare = false;  // too rare to suspect, unless a tensor's name points to it
  Objections objections;
};

// The mistakes that would change a quantity in this scope, the most frequent first.
std::vector<KnownMistake> possible_mistakes(Scope& scope, bool with_rare = false);

// Those under which `fits` holds, ranked. It is called with each one supposed in the scope.
std::vector<KnownMistake> mistakes_that_fit(Scope& scope, const std::function<bool()>& fits);

// 0 for the commonest size of a head, and greater for rarer ones. Empty if it is not common at all.
std::optional<std::size_t> head_size_rarity(const Value& key_length);

}  // namespace kvcontract
