#include "check/findings.h"

#include <algorithm>
#include <functional>

#include "check/compare.h"
#include "check/fit.h"
#include "check/proposals.h"
#include "check/repair_finding.h"
#include "core/lists.h"
#include "core/text.h"

namespace kvcontract {
namespace {

constexpr int most_repairs = 8;
constexpr std::size_t most_proposals = 16;  // each compares everything again

bool is_reordering(const Fit& fit) {
  const Shape computed = sizes_of(fit.computed);
  return std::is_permutation(computed.begin(), computed.end(), fit.found.begin(), fit.found.end());
}

// A fused tensor that was not split at all is off in several quantities, and so by no one mistake.
void add_unsharded(RuntimeScope& runtime, const std::function<bool()>& fits,
                   std::vector<KnownMistake>& mistakes) {
  const std::string degree = "tensor_parallel";
  const auto is_factor = [&](const KnownMistake& each) { return each.cause.factor == degree; };
  const Value shards = runtime.get(degree);
  if (!shards.is(Value::Type::integer) || std::any_of(mistakes.begin(), mistakes.end(), is_factor))
    return;
  const Scope::Supposing whole(runtime, degree, 1);
  if (!fits()) return;
  for (KnownMistake& other : mistakes) other.cause.confidence = Confidence::possible;
  const Confidence confidence = mistakes.empty() ? Confidence::likely : Confidence::possible;
  mistakes.push_back({.cause = {.confidence = confidence, .factor = degree},
                      .story = "it was not divided among the " + shards.plain() + " shards"});
}

// No key is wrong, so whoever made the tensor worked out its shape wrongly.
void diagnose_shape(Binding& binding, const Mismatch& mismatch, Finding& finding) {
  RuntimeScope& runtime = binding.runtime;
  const auto refit = [&] { return fit_shape(runtime, *mismatch.tensor, mismatch.found_shape); };
  runtime.in_case(mismatch.indices, [&] {
    const auto fit = refit();
    if (!fit || !fit->ranks_agree()) return;
    if (is_reordering(*fit)) {
      finding.notes.push_back("the sizes are right, but the axes must be in the order " +
                              to_string(fit->computed));
      return;
    }
    const auto fits = [&] {
      const auto again = refit();
      return again && again->holds();
    };
    // With as many shards as query heads to a KV head, a shard's query heads are the model's KV
    // heads. A size that the model states as it is makes the plainer story.
    std::vector<KnownMistake> mistakes = mistakes_that_fit(runtime, fits);
    add_unsharded(runtime, fits, mistakes);
    std::stable_partition(mistakes.begin(), mistakes.end(),
                          [](const KnownMistake& each) { return !each.cause.factor.empty(); });
    for (const KnownMistake& mistake : mistakes) {
      finding.notes.push_back((finding.causes.empty() ? "" : "or ") + mistake.story);
      finding.causes.push_back(mistake.cause);
    }
    const std::vector<std::string> names = wrong_quantities(runtime, *fit);
    if (finding.causes.empty() && !names.empty()) {
      finding.causes = {
          {.confidence = names.size() == 1 ? Confidence::likely : Confidence::possible,
           .constraint = names}};
    }
  });
}

// A runtime that needs `key_length == embedding_length / attention_head_count` takes the one for
// the other.
void name_confusion(RuntimeScope& runtime, const Mismatch& mismatch, Finding& finding) {
  std::string requirement(mismatch.rule->alternatives[0].second.text());
  std::erase(requirement, ' ');
  runtime.in_case(mismatch.indices, [&] {
    for (KnownMistake& mistake : possible_mistakes(runtime)) {
      if (requirement != mistake.cause.instead_of + "==" + mistake.cause.used) continue;
      mistake.cause.confidence = Confidence::certain;
      finding.causes = {mistake.cause};
    }
  });
}

class Explainer {
 public:
  Explainer(const Deployment& deployment, Comparisons comparisons)
      : deployment_(deployment),
        current_(std::move(comparisons)),
        unexplained_(current_.broken_ids()) {}

  Explanation explain() {
    for (int round = 0; round < most_repairs && repair_one_key(); ++round) {
    }
    if (unexplained_.empty()) return explanation_;
    Binding binding(deployment_, patches_);
    compare_all(binding);  // for what it learns from shapes
    for (const Comparison* comparison : open()) {
      if (unexplained_.erase(comparison->id()) == 0) continue;
      const Mismatch& mismatch = *comparison->mismatch;
      Finding finding = mismatch.finding;
      if (finding.labels.empty() && comparison->kind == Comparison::Kind::runtime_rule)
        label_settings_file(finding);
      if (mismatch.tensor != nullptr) diagnose_shape(binding, mismatch, finding);
      if (comparison->kind == Comparison::Kind::runtime_rule) {
        if (explanation_.findings.size() < most_proposals) propose(*comparison, finding);
        name_confusion(binding.runtime, mismatch, finding);
      }
      add_or_join(*comparison, std::move(finding));
    }
    for (const auto& [position, subjects] : joined_) {
      if (subjects.size() < 2) continue;
      explanation_.findings[position].notes.push_back(
          "the same goes for " + listed({subjects.begin() + 1, subjects.end()}, "and", 3));
    }
    return explanation_;
  }

 private:
  std::vector<const Comparison*> open() const {
    std::vector<const Comparison*> broken = current_.mismatches();
    std::erase_if(broken,
                  [&](const Comparison* item) { return !unexplained_.contains(item->id()); });
    return broken;
  }

  bool repair_one_key() {
    const std::vector<const Comparison*> broken = open();
    std::vector<Repair> repairs =
        best_repairs(deployment_, patches_, current_, broken, waived_keys_);
    if (repairs.empty()) return false;
    explanation_.findings.push_back(finding_of(repairs, broken, deployment_, patches_));
    qualify_by_patches(explanation_.findings.back());
    Repair& repair = repairs[0];
    if (is_waived(explanation_.findings.back())) {
      // The key stays as it is, and so do the rules that it breaks.
      waived_keys_.push_back(repair.patch.key);
      for (const Comparison* comparison : broken) {
        if (comparison->tests_keys() && repair.mended.contains(comparison->id()))
          unexplained_.erase(comparison->id());
      }
      return true;
    }
    for (const std::string& id : repair.mended) unexplained_.erase(id);
    patches_.push_back(repair.patch);
    if (repair.authority == 0) explanation_.runtime_repairs.push_back(repair.patch);
    // What the wrong key was hiding is a finding of its own.
    const std::set<std::string> broken_before = current_.broken_ids();
    for (const Comparison* comparison : repair.after.mismatches()) {
      const Rule* rule = comparison->mismatch->rule;
      if (rule != nullptr && !rule->derived && !broken_before.contains(comparison->id()))
        unexplained_.insert(comparison->id());
    }
    current_ = std::move(repair.after);
    return true;
  }

  // It speaks of the files as earlier findings would mend them, and not as they are.
  void qualify_by_patches(Finding& finding) const {
    for (const Patch& patch : patches_) {
      const Origin key = patch.key.origin();
      const auto is_key = [&](const Label& label) { return label.origin.place() == key.place(); };
      if (std::ranges::any_of(finding.labels, is_key))
        finding.message = "once " + key.key + " is " + patch.value.plain() + ", " + finding.message;
    }
  }

  // A rule about what a file lacks has no key to point at.
  void label_settings_file(Finding& finding) const {
    for (const auto& [kind, file] : deployment_.runtime_files) {
      if (file.document != nullptr && !deployment_.runtime->find_file(kind)->observed)
        finding.labels.push_back({{.file = file.document->path}, ""});
    }
  }

  bool is_waived(const Finding& finding) const {
    const std::vector<std::string>& waived = deployment_.waived_rules;
    return contains(waived, finding.rule);
  }

  // One setting that breaks several rules is one mistake.
  void propose(const Comparison& broken, Finding& finding) {
    if (broken.mismatch->rule->derived || finding.severity == Severity::note) return;
    const Proposal proposal = propose_settings(deployment_, patches_, current_, broken);
    if (proposal.text.empty()) return;
    finding.fix = finding.fix.empty() ? proposal.text : proposal.text + "; or " + finding.fix;
    for (const Comparison* other : open()) {
      const Finding& follower = other->mismatch->finding;
      if (other->kind != broken.kind || follower.severity < finding.severity ||
          !proposal.mended.contains(other->id()) || is_waived(finding) || is_waived(follower))
        continue;
      finding.notes.push_back("also, " + follower.message);
      unexplained_.erase(other->id());
    }
  }

  // So is one fault in many layers or entry points.
  void add_or_join(const Comparison& comparison, Finding finding) {
    const bool may_join = comparison.mismatch->rule == nullptr &&
                          comparison.kind != Comparison::Kind::statement &&
                          (comparison.kind != Comparison::Kind::other || comparison.part.empty());
    const std::string subject = comparison.kind == Comparison::Kind::weight &&
                                        comparison.part.find('/') != std::string::npos
                                    ? comparison.part.substr(0, comparison.part.rfind('/'))
                                    : comparison.what.subject;
    for (auto& [position, subjects] : joined_) {
      const Finding& earlier = explanation_.findings[position];
      const bool is_same_function = comparison.kind == Comparison::Kind::operand;
      if (!may_join || earlier.rule != finding.rule || earlier.severity != finding.severity ||
          (earlier.causes != finding.causes && !is_same_function))
        continue;
      add_once(subjects, subject);
      return;
    }
    if (may_join) joined_[explanation_.findings.size()] = {subject};
    explanation_.findings.push_back(std::move(finding));
  }

  const Deployment& deployment_;
  Comparisons current_;
  std::vector<Patch> patches_;
  std::vector<Key> waived_keys_;  // blamed again, one would take a second fault under its waiver
  std::set<std::string> unexplained_;
  std::map<std::size_t, std::vector<std::string>> joined_;  // subjects, by the finding's position
  Explanation explanation_;
};

}  // namespace

Explanation explain_mismatches(const Deployment& deployment, const Comparisons& comparisons) {
  if (comparisons.mismatches().empty()) return {};
  return Explainer(deployment, comparisons).explain();
}

}  // namespace kvcontract
