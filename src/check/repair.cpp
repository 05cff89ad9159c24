#include "check/repair.h"

#include <algorithm>
#include <tuple>

#include "check/compare.h"
#include "check/trials.h"
#include "core/lists.h"

namespace kvcontract {
namespace {

constexpr std::size_t most_clues = 6;

std::vector<const Comparison*> distinct_clues(const std::vector<const Comparison*>& open) {
  std::vector<const Comparison*> clues;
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
std::optional<Deployment> sample_of(Deployment deployment,
                                    const std::vector<const Comparison*>& clues) {
  std::set<std::int64_t> layers = {0};
  for (const Comparison* clue : clues) {
    const auto layer = clue->mismatch->indices.find("layer");
    if (layer != clue->mismatch->indices.end() && layer->second.is_number())
      layers.insert(layer->second.integer());
  }
  bool has_weights = false;
  const auto sample = [&](std::vector<StoredWeights>& files) {
    for (StoredWeights& weights : files) weights.sampled_layers = layers;
    has_weights = has_weights || !files.empty();
  };
  sample(deployment.runtime_weights);
  for (DeployedModel& model : deployment.models) sample(model.weights);
  return has_weights ? std::optional(std::move(deployment)) : std::nullopt;
}

// A key that its file lacks, and that is not the quantity's own, is the last thing to suspect.
// After that the file with the least authority is, and then the key that leaves least to mend.
auto doubt_of(const Repair& repair) {
  const bool is_written = repair.patch.key.is_written();
  const auto errors_left =
      std::ranges::count(repair.after.mismatches(), Severity::error,
                         [](const Comparison* left) { return left->mismatch->finding.severity; });
  return std::tuple(!is_written && !repair.is_own_key, repair.authority, errors_left,
                    !repair.head_size_rarity, !repair.mistake, repair.head_size_rarity,
                    !is_written);
}

class Repairer {
 public:
  Repairer(const Deployment& deployment, const std::vector<Patch>& applied,
           const Comparisons& current, const std::vector<const Comparison*>& open)
      : deployment_(deployment),
        applied_(applied),
        current_(current),
        open_(open),
        clues_(distinct_clues(open)),
        sample_(sample_of(deployment, clues_)),
        broken_(current.broken_ids()) {}

  std::vector<Repair> search(const std::vector<Key>& kept) {
    for (const TrialKind kind : {TrialKind::solved, TrialKind::guessed}) {
      const bool is_settled = !best_.empty() && best_[0].mended.size() == open_.size();
      for (const Patch& patch : trial_patches(kind, clues_, applied_, *deployment_.runtime)) {
        if (contains(kept, patch.key)) continue;
        // Once a key is found, all that is left to learn is whether other values of it would do.
        if (!is_settled || find_best(patch.key) != nullptr) attempt(patch);
      }
    }
    std::stable_sort(best_.begin(), best_.end(),
                     [](const Repair& a, const Repair& b) { return doubt_of(a) < doubt_of(b); });
    drop_far_fetched();
    return std::move(best_);
  }

 private:
  bool mends_shapes(const Repair& repair) const {
    return std::any_of(open_.begin(), open_.end(), [&](const Comparison* item) {
      return item->kind < Comparison::Kind::statement && repair.mended.contains(item->id());
    });
  }

  bool mends_weights(const Repair& repair) const {
    return std::ranges::any_of(open_, [&](const Comparison* item) {
      return item->kind == Comparison::Kind::weight && repair.mended.contains(item->id());
    });
  }

  // Whether it gives a key of the runtime's the value that another file states.
  bool takes_stated_value(const Repair& repair) const {
    const std::string file = repair.patch.key.origin().file;
    const auto is_its_file = [&](const DeployedModel& model) {
      return model.file.document->path == file;
    };
    return std::none_of(deployment_.models.begin(), deployment_.models.end(), is_its_file) &&
           std::any_of(open_.begin(), open_.end(), [&](const Comparison* item) {
             return item->kind == Comparison::Kind::statement && repair.mended.contains(item->id());
           });
  }

  // Two witnesses that agree, the model and a shape, outweigh any number of layers.
  std::pair<bool, std::size_t> support_of(const Repair& repair) const {
    return {takes_stated_value(repair) && mends_shapes(repair), repair.mended.size()};
  }

  void drop_far_fetched() {
    if (best_.empty()) return;
    // Where files merely disagree on a quantity, that quantity is the finding.
    const bool has_arbiter = mends_shapes(best_[0]);
    const std::string first_quantity = best_[0].quantity;
    const std::set<std::string> first_mended = best_[0].mended;
    std::set<std::pair<std::string, std::string>> seen;
    std::erase_if(best_, [&](const Repair& repair) {
      if (repair.mended != first_mended) return true;  // it is for another mistake
      // Adding a key that outranks a wrong one is no other explanation.
      const bool is_first = seen.emplace(repair.patch.key.origin().file, repair.quantity).second;
      return (!is_first && !repair.patch.key.is_written()) ||
             (!has_arbiter && repair.quantity != first_quantity);
    });
  }

  Repair* find_best(const Key& key) {
    const auto found = std::find_if(best_.begin(), best_.end(),
                                    [&](const Repair& repair) { return repair.patch.key == key; });
    return found == best_.end() ? nullptr : &*found;
  }

  void attempt(const Patch& patch) {
    std::vector<Patch> patches = applied_;
    patches.push_back(patch);
    try {
      if (sample_) {
        Binding quick(*sample_, patches);
        Repair trial{.patch = patch, .after = compare_all(quick)};
        if (tally(trial, clues_) == nullptr) return;
      }
      Binding binding(deployment_, patches);
      Repair repair{.patch = patch, .after = compare_all(binding)};
      const Comparison* lead = tally(repair, open_);
      if (lead == nullptr || (!best_.empty() && support_of(repair) < support_of(best_[0]))) return;
      if (!best_.empty() && support_of(repair) > support_of(best_[0])) best_.clear();
      if (find_best(patch.key) == nullptr) {
        describe(binding, *lead->mismatch, repair);
        best_.push_back(std::move(repair));
      }
      if (patch.value.is(Value::Type::integer))
        find_best(patch.key)->working_values.insert(patch.value.integer());
    } catch (const InputError&) {
      return;  // the key cannot have that value
    }
  }

  // Notes which of `targets` the repair mends, and returns the first that tests keys. Null if it
  // does harm.
  const Comparison* tally(Repair& repair, const std::vector<const Comparison*>& targets) const {
    if (repair.after.unchecked.size() > current_.unchecked.size()) return nullptr;
    const std::vector<const Comparison*> left = repair.after.mismatches();
    const std::set<std::string> still_broken = repair.after.broken_ids();
    const Comparison* lead = nullptr;
    for (const Comparison* comparison : targets) {
      if (still_broken.contains(comparison->id())) continue;
      // A file that no longer states the quantity does not agree on it.
      const auto is_same = [&](const Comparison& other) { return other.what == comparison->what; };
      const std::vector<Comparison>& after = repair.after.all;
      if (comparison->kind == Comparison::Kind::statement &&
          std::none_of(after.begin(), after.end(), is_same))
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
        return nullptr;
    }
    return lead;
  }

  bool may_break(const Comparison& comparison, const Repair& repair,
                 bool other_fault_remains) const {
    if (const Rule* rule = comparison.mismatch->rule) {
      // A value that another file states or the weights show may well break one of the runtime's
      // limits.
      return rule->derived || rule->advice.severity != Severity::error ||
             (comparison.kind == Comparison::Kind::runtime_rule &&
              (takes_stated_value(repair) || mends_weights(repair)));
    }
    // Two wrong factors may have cancelled in a product. The other is then still to be mended.
    return comparison.product.factors.size() > 1 && other_fault_remains;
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
    new_scope->in_case(lead.indices, [&] {
      old_scope->in_case(lead.indices, [&] { find_quantity_of(*old_scope, *new_scope, repair); });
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
  static void find_quantity_of(Scope& before, Scope& after, Repair& repair) {
    for (const std::string& name : after.contract().quantity_names()) {
      const Value was = before.get(name);
      const Value becomes = after.get(name);
      if (was == becomes || !was.is_known()) continue;
      const bool is_own =
          becomes.origin() != nullptr && becomes.origin()->key == repair.patch.key.origin().key;
      if (is_own || repair.quantity.empty())
        std::tie(repair.quantity, repair.was, repair.becomes) = std::tie(name, was, becomes);
      repair.is_own_key = is_own;
      if (is_own) return;
    }
  }

  const Deployment& deployment_;
  const std::vector<Patch>& applied_;
  const Comparisons& current_;
  const std::vector<const Comparison*>& open_;
  std::vector<const Comparison*> clues_;
  std::optional<Deployment> sample_;
  std::set<std::string> broken_;
  std::vector<Repair> best_;
};

}  // namespace

std::vector<Repair> best_repairs(const Deployment& deployment, const std::vector<Patch>& applied,
                                 const Comparisons& current,
                                 const std::vector<const Comparison*>& open,
                                 const std::vector<Key>& kept) {
  return Repairer(deployment, applied, current, open).search(kept);
}

}  // namespace kvcontract
