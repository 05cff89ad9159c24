#include "checks/repair.h"

#include <algorithm>
#include <tuple>

#include "checks/compare.h"
#include "contracts/functions.h"
#include "core/checked.h"
#include "core/dtype.h"
#include "core/quantity.h"

namespace kvcontract {
namespace {

// Each trial repeats every comparison, so these bound the cost of a failing run.
constexpr std::size_t most_clues = 6;
constexpr std::size_t most_trials = 400;
constexpr std::int64_t largest_guessed_divisor = 512;

class Trials {
 public:
  void add(const Key& key, const Value& value) {
    if (!value.is_known() || value.is_nothing() || value == key.stated()) return;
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
  const auto declared = runtime.quantities.find("cache_dtype");
  for (const Value& spelling :
       declared != runtime.quantities.end() ? declared->second.values : Value::List()) {
    if (key.origin().flag.starts_with("--set") || canonical_dtype(spelling.plain()) != dtype.text())
      continue;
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
void add_guessed(const Key& key, const Mismatch& clue, const Contract& /*runtime*/,
                 Trials& trials) {
  if (!key.stated().is_number() || !clue.found.is(Value::Type::integer)) return;
  if (key.stated().real() > largest_guessed_divisor) return;
  for (std::int64_t divisor = 1; divisor <= largest_guessed_divisor; ++divisor) {
    if (clue.found.integer() % divisor == 0) trials.add(key, divisor);
  }
}

std::vector<const Mismatch*> distinct_clues(const std::vector<const Comparison*>& open) {
  std::vector<const Mismatch*> clues;
  for (const Comparison* comparison : open) {
    const Mismatch& mismatch = *comparison->mismatch;
    const auto same = [&](const Mismatch* other) {
      return other->computed == mismatch.computed && other->found == mismatch.found &&
             other->trace.keys == mismatch.trace.keys;
    };
    if (comparison->tests_keys() && clues.size() < most_clues &&
        std::none_of(clues.begin(), clues.end(), same)) {
      clues.push_back(&mismatch);
    }
  }
  return clues;
}

class Repairer {
 public:
  Repairer(const Deployment& deployment, const std::vector<Patch>& applied,
           const Comparisons& current, const std::vector<const Comparison*>& open)
      : deployment_(deployment), applied_(applied), current_(current), open_(open) {
    for (const Comparison* comparison : current.mismatches()) broken_.insert(comparison->id());
  }

  std::vector<Repair> search() {
    const std::vector<const Mismatch*> clues = distinct_clues(open_);
    for (const auto add_values : {add_solved, add_guessed}) {
      Trials trials;
      for (const Mismatch* clue : clues) {
        for (const Key& key : clue->trace.keys) {
          const auto same_key = [&](const Patch& patch) { return patch.key == key; };
          if (std::none_of(applied_.begin(), applied_.end(), same_key))
            add_values(key, *clue, *deployment_.runtime, trials);
        }
      }
      for (const Patch& patch : trials.all) attempt(patch);
      if (!best_.empty() && best_[0].mended.size() == open_.size()) break;
    }
    std::stable_sort(best_.begin(), best_.end(), [](const Repair& a, const Repair& b) {
      const auto doubt = [](const Repair& repair) {
        return std::tuple(!repair.head_size_rarity, !repair.mistake, repair.authority,
                          repair.head_size_rarity, !repair.patch.key.is_written());
      };
      return doubt(a) < doubt(b);
    });
    // Adding a key that outranks a wrong one is no other explanation.
    std::set<std::pair<std::string, std::string>> seen;
    std::erase_if(best_, [&](const Repair& repair) {
      const bool is_first = seen.emplace(repair.patch.key.origin().file, repair.quantity).second;
      return !is_first && !repair.patch.key.is_written();
    });
    return std::move(best_);
  }

 private:
  void attempt(const Patch& patch) {
    const auto same_key = [&](const Repair& other) { return other.patch.key == patch.key; };
    std::vector<Patch> patches = applied_;
    patches.push_back(patch);
    try {
      Binding binding(deployment_, patches);
      Repair repair{.patch = patch, .after = compare_all(binding)};
      const Comparison* lead = tally(repair);
      if (lead == nullptr || (!best_.empty() && repair.mended.size() < best_[0].mended.size()))
        return;
      if (!best_.empty() && repair.mended.size() > best_[0].mended.size()) best_.clear();
      if (std::any_of(best_.begin(), best_.end(), same_key)) return;
      describe(binding, *lead->mismatch, repair);
      best_.push_back(std::move(repair));
    } catch (const InputError&) {
      return;  // the key cannot have that value
    }
  }

  // Notes what the repair mends, and returns the first such test of keys. Null if it does harm.
  const Comparison* tally(Repair& repair) const {
    if (repair.after.unchecked.size() > current_.unchecked.size()) return nullptr;
    const std::vector<const Comparison*> left = repair.after.mismatches();
    std::set<std::string> still_broken;
    for (const Comparison* comparison : left) {
      if (!broken_.contains(comparison->id()) && !may_break(*comparison, left)) return nullptr;
      still_broken.insert(comparison->id());
    }
    const Comparison* lead = nullptr;
    for (const Comparison* comparison : open_) {
      if (still_broken.contains(comparison->id())) continue;
      repair.mended.insert(comparison->id());
      if (lead == nullptr && comparison->tests_keys()) lead = comparison;
    }
    return lead;
  }

  bool may_break(const Comparison& comparison, const std::vector<const Comparison*>& left) const {
    if (const Rule* rule = comparison.mismatch->rule) {
      return rule->derived || rule->advice.severity != Severity::error;
    }
    // Two wrong factors may have cancelled in a page's size. The other is then still to be mended.
    const auto is_other_fault = [&](const Comparison* other) {
      return other->tests_keys() && other->product.factors.size() <= 2 &&
             broken_.contains(other->id());
    };
    return comparison.kind == Comparison::Kind::operand && comparison.product.factors.size() > 2 &&
           std::any_of(left.begin(), left.end(), is_other_fault);
  }

  void describe(Binding& after, const Mismatch& lead, Repair& repair) const {
    Binding before(deployment_, applied_);
    Scope* old_scope = &before.runtime;
    Scope* new_scope = &after.runtime;
    for (std::size_t index = 0; index < after.models.size(); ++index) {
      if (after.models[index].file().document->path != repair.patch.key.origin().file) continue;
      old_scope = &before.models[index];
      new_scope = &after.models[index];
      repair.authority = static_cast<int>(index) + 1;
    }
    std::vector<std::string> names;
    for (const Quantity& quantity : quantities()) names.emplace_back(quantity.name);
    for (const auto& [name, declared] : new_scope->contract().quantities) names.push_back(name);

    new_scope->in_case(lead.indices, [&] {
      old_scope->in_case(lead.indices,
                         [&] { find_quantity_of(names, *old_scope, *new_scope, repair); });
      for (const KnownMistake& mistake : possible_mistakes(*new_scope)) {
        if (!repair.mistake && mistake.quantity == repair.quantity &&
            mistake.wrong_value == repair.was)
          repair.mistake = mistake;
      }
      repair.head_size_rarity = head_size_rarity(new_scope->get("key_length"));
    });
    if (repair.quantity.empty() && lead.trace.quantities.size() == 1) {
      std::tie(repair.quantity, repair.was) = lead.trace.quantities[0];
      repair.becomes = repair.patch.value;
    }
  }

  // The quantity that is the key's own value, or else the first that changes with it.
  static void find_quantity_of(const std::vector<std::string>& names, Scope& before, Scope& after,
                               Repair& repair) {
    for (const std::string& name : names) {
      const Value was = before.get(name);
      const Value becomes = after.get(name);
      if (was == becomes || !was.is_known()) continue;
      const bool is_own =
          becomes.origin() != nullptr && becomes.origin()->key == repair.patch.key.origin().key;
      if (is_own || repair.quantity.empty())
        std::tie(repair.quantity, repair.was, repair.becomes) = std::tie(name, was, becomes);
      if (is_own) return;
    }
  }

  const Deployment& deployment_;
  const std::vector<Patch>& applied_;
  const Comparisons& current_;
  const std::vector<const Comparison*>& open_;
  std::set<std::string> broken_;
  std::vector<Repair> best_;
};

}  // namespace

std::vector<Repair> best_repairs(const Deployment& deployment, const std::vector<Patch>& applied,
                                 const Comparisons& current,
                                 const std::vector<const Comparison*>& open) {
  return Repairer(deployment, applied, current, open).search();
}

}  // namespace kvcontract
