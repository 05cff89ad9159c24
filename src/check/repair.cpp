#include "check/repair.h"

#include <algorithm>
#include <tuple>

#include "check/search.h"
#include "core/lists.h"

namespace kvcontract {
namespace {

constexpr std::size_t most_clues = 6;

Mismatches distinct_clues(const Mismatches& open) {
  Mismatches clues;
  for (const Comparison* comparison : open) {
    const Mismatch& mismatch = *comparison->mismatch;
    const auto same = [&](const Comparison* clue) {
      const Mismatch& other = *clue->mismatch;
      return other.computed == mismatch.computed && other.found == mismatch.found &&
             other.trace.keys == mismatch.trace.keys;
    };
    if (comparison->tests_keys() && clues.size() < most_clues &&
        std::none_of(clues.begin(), clues.end(), same)) {
      clues.push_back(comparison);
    }
  }
  return clues;
}

// Most trials fail at once, so each is first made on the weights of the clues' layers alone.
// Empty if there are no weights.
LayerSample sample_of(const Deployment& deployment, const Mismatches& clues) {
  const auto has_weights = [](const DeployedModel& model) { return !model.weights.empty(); };
  if (deployment.runtime_weights.empty() && std::ranges::none_of(deployment.models, has_weights))
    return {};
  LayerSample layers = {0};
  for (const Comparison* clue : clues) {
    if (const Size layer = whole_number(Value(clue->mismatch->indices)["layer"]))
      layers.insert(*layer);
  }
  return layers;
}

class Repairer {
 public:
  Repairer(const Checked& current, const Mismatches& open)
      : current_(current),
        deployment_(current.resolved.deployment()),
        open_(open),
        clues_(distinct_clues(open)),
        sample_(sample_of(deployment_, clues_)),
        broken_(current.comparisons.broken_ids()) {}

  std::vector<Repair> search(const std::vector<Key>& kept) {
    for (const bool guessed : {false, true}) {
      const bool is_settled = !best_.empty() && best_[0].mended.size() == open_.size();
      for (const Patch& patch : trial_patches(clues_, *deployment_.runtime, guessed)) {
        if (contains(kept, patch.key)) continue;
        // Once a key is found, all that is left to learn is whether other values of it would do.
        if (!is_settled || find_best(patch.key) != nullptr) attempt(patch);
      }
    }
    rank(best_);
    drop_far_fetched();
    return std::move(best_);
  }

 private:
  bool mends(const Repair& repair, Comparison::Kind kind) const {
    return std::ranges::any_of(open_, [&](const Comparison* item) {
      return item->kind == kind && repair.mended.contains(item->id());
    });
  }

  bool mends_shapes(const Repair& repair) const {
    return mends(repair, Comparison::Kind::operand) || mends(repair, Comparison::Kind::weight);
  }

  // Whether it gives a key of the runtime's the value that another file states.
  bool takes_stated_value(const Repair& repair) const {
    return repair.is_of_runtime() && mends(repair, Comparison::Kind::statement);
  }

  // If the model and a shape agree on a value, that outweighs any number of layers.
  std::pair<bool, std::size_t> support_of(const Repair& repair) const {
    return {takes_stated_value(repair) && mends_shapes(repair), repair.mended.size()};
  }

  void drop_far_fetched() {
    if (best_.empty()) return;
    // Where files merely disagree on a quantity, that quantity is the finding.
    const bool has_shapes = mends_shapes(best_[0]);
    const std::string first_quantity = best_[0].quantity;
    const std::set<std::string> first_mended = best_[0].mended;
    std::set<std::pair<std::string, std::string>> seen;
    std::erase_if(best_, [&](const Repair& repair) {
      if (repair.mended != first_mended) return true;  // it is for another mistake
      // Adding a key that outranks a wrong one is no other explanation.
      const bool is_first = seen.emplace(repair.patch.key.origin().file, repair.quantity).second;
      return (!is_first && !repair.patch.key.is_written()) ||
             (!has_shapes && repair.quantity != first_quantity);
    });
  }

  Repair* find_best(const Key& key) {
    const auto found = std::find_if(best_.begin(), best_.end(),
                                    [&](const Repair& repair) { return repair.patch.key == key; });
    return found == best_.end() ? nullptr : &*found;
  }

  void attempt(const Patch& patch) {
    const Comparison* lead = nullptr;
    if (!sample_.empty() && !tried(patch, clues_, sample_, lead)) return;
    std::optional<Repair> repair = tried(patch, open_, {}, lead);
    if (!repair || (!best_.empty() && support_of(*repair) < support_of(best_[0]))) return;
    if (!best_.empty() && support_of(*repair) > support_of(best_[0])) best_.clear();
    if (find_best(patch.key) == nullptr) {
      describe(*lead->mismatch, *repair);
      best_.push_back(std::move(*repair));
    }
    if (patch.value.is(Value::Type::integer))
      find_best(patch.key)->working_values.insert(patch.value.integer());
  }

  // Empty if the patch does harm, or mends none of the `targets` that test keys. `lead` becomes the
  // first of those that it mends.
  std::optional<Repair> tried(const Patch& patch, const Mismatches& targets,
                              const LayerSample& sample, const Comparison*& lead) const {
    std::optional<Checked> checked = try_change(current_, {.patches = {patch}}, sample);
    if (!checked) return std::nullopt;
    Repair repair{patch, std::move(*checked)};
    for (std::size_t index = 0; index < deployment_.models.size(); ++index) {
      if (deployment_.models[index].file.document->path == patch.key.origin().file)
        repair.objections.authority = static_cast<int>(index) + 1;
    }
    const Comparisons& after = repair.after.comparisons;
    const Mismatches left = after.mismatches();
    const std::set<std::string> still_broken = after.broken_ids();
    lead = nullptr;
    for (const Comparison* comparison : targets) {
      if (still_broken.contains(comparison->id())) continue;
      // A file that no longer states the quantity does not agree on it.
      if (comparison->kind == Comparison::Kind::statement &&
          std::ranges::count(after.all, comparison->what, &Comparison::what) == 0)
        continue;
      repair.mended.insert(comparison->id());
      if (lead == nullptr && comparison->tests_keys()) lead = comparison;
    }
    const bool other_fault_remains =
        std::any_of(left.begin(), left.end(), [&](const Comparison* other) {
          const bool shows_one_factor =
              other->kind == Comparison::Kind::statement ||
              (other->kind == Comparison::Kind::operand && other->product.factors.size() <= 2);
          return shows_one_factor && broken_.contains(other->id());
        });
    for (const Comparison* comparison : left) {
      if (!broken_.contains(comparison->id()) &&
          !may_break(*comparison, repair, other_fault_remains))
        return std::nullopt;
    }
    return lead != nullptr ? std::optional(std::move(repair)) : std::nullopt;
  }

  bool may_break(const Comparison& comparison, const Repair& repair,
                 bool other_fault_remains) const {
    if (const Rule* rule = comparison.mismatch->rule) {
      // A value that another file states or the weights show may well break one of the runtime's
      // limits.
      return rule->derived || rule->advice.severity != Severity::error ||
             (comparison.kind == Comparison::Kind::runtime_rule &&
              (takes_stated_value(repair) || mends(repair, Comparison::Kind::weight)));
    }
    // Two wrong factors may have cancelled in a product. The other is then still to be mended.
    return comparison.product.factors.size() > 1 && other_fault_remains;
  }

  void describe(const Mismatch& lead, Repair& repair) const {
    const auto scope_in = [&](const Checked& checked) -> Scope& {
      if (repair.is_of_runtime()) return checked.resolved.runtime();
      return checked.resolved.families()[repair.objections.authority - 1];
    };
    Scope& before = scope_in(current_);
    Scope& after = scope_in(repair.after);
    Objections& against = repair.objections;
    against.adds_key = !repair.patch.key.is_written();
    after.in_case(lead.indices, [&] {
      before.in_case(lead.indices, [&] {
        against.adds_remote_key = !find_quantity_of(before, after, repair) && against.adds_key;
      });
      for (const KnownMistake& mistake : possible_mistakes(after)) {
        if (!repair.mistake && mistake.quantity == repair.quantity &&
            mistake.wrong_value == repair.was)
          repair.mistake = mistake;
      }
      const auto rarity = head_size_rarity(after.get("key_length"));
      against.is_odd_head_size = !rarity;
      against.head_size_rarity = rarity.value_or(0);
    });
    against.is_unknown_mistake = !repair.mistake;
    for (const Comparison* left : repair.after.comparisons.mismatches())
      against.errors_left += left->mismatch->finding.severity == Severity::error ? 1 : 0;
    if (repair.quantity.empty() && repair.is_of_runtime() && lead.trace.quantities.size() == 1)
      std::tie(repair.quantity, repair.was) = lead.trace.quantities[0];
  }

  // Names the quantity that is the key's own value, and returns true. Failing that, names the first
  // that changes with it.
  static bool find_quantity_of(Scope& before, Scope& after, Repair& repair) {
    for (const std::string& name : after.contract().quantity_names()) {
      const Value was = before.get(name);
      const Value becomes = after.get(name);
      if (was == becomes || !was.is_known() || before.assumed().contains(name)) continue;
      const bool is_own = becomes.origin_or().key == repair.patch.key.origin().key;
      if (is_own || repair.quantity.empty())
        std::tie(repair.quantity, repair.was) = std::tie(name, was);
      if (is_own) return true;
    }
    return false;
  }

  const Checked& current_;
  const Deployment& deployment_;
  const Mismatches& open_;
  Mismatches clues_;
  LayerSample sample_;
  std::set<std::string> broken_;
  std::vector<Repair> best_;
};

}  // namespace

std::vector<Repair> best_repairs(const Checked& current, const Mismatches& open,
                                 const std::vector<Key>& kept) {
  return Repairer(current, open).search(kept);
}

}  // namespace kvcontract
