// The values that are worth trying for a key.
#include <algorithm>

#include "check/repair.h"
#include "core/checked.h"
#include "core/dtype.h"

namespace kvcontract {
namespace {

constexpr std::size_t most_trials = 400;
constexpr std::int64_t largest_guessed_divisor = 512;

class Trials {
 public:
  void add(const Key& key, const Value& value) {
    if (!value.has_content() || value == key.stated()) return;
    if (value.is(Value::Type::integer) && value.integer() < 1) return;
    const auto same = [&](const Patch& other) { return other.key == key && other.value == value; };
    if (all.size() < most_trials && std::none_of(all.begin(), all.end(), same))
      all.push_back({key, value});
  }

  // The values of `size` that would scale or shift `from` to `to`.
  void add_solutions(const Key& key, const Value& size, std::int64_t from, std::int64_t to) {
    if (!size.is(Value::Type::integer) || from <= 0 || to <= 0) return;
    for (const auto& [times, over] : {std::pair(to, from), std::pair(from, to)}) {
      const Size scaled = checked_multiply(size.integer(), times);
      if (scaled && *scaled % over == 0) add(key, *scaled / over);
    }
    if (const Size shifted = checked_add(size.integer(), to - from)) add(key, *shifted);
  }

  std::vector<Patch> all;
};

// Tries the runtime's own spellings of a dtype first.
void add_spellings(const Key& key, const Value& dtype, const Contract& runtime, Trials& trials) {
  for (const Value& spelling : runtime.declared_values("cache_dtype")) {
    if (key.origin().is_setting || canonical_dtype(spelling.plain()) != dtype.text()) continue;
    trials.add(key, spelling);
    return;
  }
  trials.add(key, dtype);
}

void add_solved(const Key& key, const Mismatch& clue, const Contract& runtime, Trials& trials) {
  const Value& stated = key.stated();
  if (stated.is(Value::Type::boolean) || stated.is_nothing()) trials.add(key, !stated.is_true());
  if (stated.is(Value::Type::boolean)) return;
  for (const Value& side : {clue.found, clue.computed}) {
    if (side.is(Value::Type::text) && !stated.is_number())
      add_spellings(key, side, runtime, trials);
    if (side.is_number() && !stated.is(Value::Type::text)) trials.add(key, side);
  }
  if (!clue.found.is(Value::Type::integer) || !clue.computed.is(Value::Type::integer)) return;
  const std::int64_t from = clue.computed.integer();
  const std::int64_t to = clue.found.integer();
  if (const auto whole = whole_number(stated)) trials.add_solutions(key, *whole, from, to);
  if (!stated.is_nothing()) return;
  for (const auto& [name, value] : clue.trace.quantities)
    trials.add_solutions(key, value, from, to);
}

// Rounding hides the ratio when a size is derived by division, so its divisors are tried in turn.
void add_guessed(const Key& key, const Mismatch& clue, Trials& trials) {
  if (!key.stated().is_number() || !clue.found.is(Value::Type::integer)) return;
  if (key.stated().real() > largest_guessed_divisor) return;
  for (std::int64_t divisor = 1; divisor <= largest_guessed_divisor; ++divisor) {
    if (clue.found.integer() % divisor == 0) trials.add(key, divisor);
  }
}

}  // namespace

std::vector<Patch> trial_patches(const Mismatches& clues, const Contract& runtime, bool guessed) {
  Trials trials;
  for (const Comparison* clue : clues) {
    for (const Key& key : clue->mismatch->trace.keys) {
      if (guessed) add_guessed(key, *clue->mismatch, trials);
      if (!guessed) add_solved(key, *clue->mismatch, runtime, trials);
    }
  }
  return trials.all;
}

}  // namespace kvcontract
