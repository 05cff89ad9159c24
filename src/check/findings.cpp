#include "check/findings.h"

#include <algorithm>

#include "check/fit.h"
#include "check/proposals.h"
#include "check/repair.h"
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

// No key is wrong, so whoever made the tensor worked out its shape wrongly.
void diagnose_shape(RuntimeScope& runtime, const Mismatch& mismatch, Finding& finding) {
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
    for (const KnownMistake& mistake : mistakes_that_fit(runtime, fits)) {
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

// A rule such as `key_length == embedding_length / attention_head_count` means that the runtime
// makes that known mistake.
void name_confusion(RuntimeScope& runtime, const Mismatch& mismatch, Finding& finding) {
  std::string requirement(mismatch.rule->alternatives[0].second->text());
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
  explicit Explainer(const Checked& checked)
      : deployment_(checked.resolved.deployment()),
        current_(checked),
        unexplained_(checked.comparisons.broken_ids()) {}

  Explanation explain() {
    for (int round = 0; round < most_repairs && repair_one_key(); ++round) {
    }
    RuntimeScope& runtime = current_.resolved.runtime();
    for (const Comparison* comparison : open()) {
      if (unexplained_.erase(comparison->id()) == 0) continue;
      const Mismatch& mismatch = *comparison->mismatch;
      Finding finding = mismatch.finding;
      if (finding.labels.empty() && comparison->kind == Comparison::Kind::runtime_rule)
        label_settings_file(finding);
      if (mismatch.tensor != nullptr) diagnose_shape(runtime, mismatch, finding);
      if (comparison->kind == Comparison::Kind::runtime_rule) {
        if (explanation_.findings.size() < most_proposals) propose(*comparison, finding);
        name_confusion(runtime, mismatch, finding);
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
  Mismatches open() const {
    Mismatches broken = current_.comparisons.mismatches();
    std::erase_if(broken,
                  [&](const Comparison* item) { return !unexplained_.contains(item->id()); });
    return broken;
  }

  bool repair_one_key() {
    const Mismatches broken = open();
    std::vector<Repair> repairs = best_repairs(current_, broken, kept_keys_);
    if (repairs.empty()) return false;
    explanation_.findings.push_back(finding_of(repairs, current_, broken));
    qualify_by_patches(explanation_.findings.back());
    Repair& repair = repairs[0];
    kept_keys_.push_back(repair.patch.key);
    if (is_waived(explanation_.findings.back())) {
      // The key stays as it is, and so do the rules that it breaks.
      for (const Comparison* comparison : broken) {
        if (comparison->tests_keys() && repair.mended.contains(comparison->id()))
          unexplained_.erase(comparison->id());
      }
      return true;
    }
    for (const std::string& id : repair.mended) unexplained_.erase(id);
    if (repair.is_of_runtime()) explanation_.runtime_repairs.patches.push_back(repair.patch);
    // What the wrong key was hiding is a finding of its own.
    const std::set<std::string> broken_before = current_.comparisons.broken_ids();
    for (const Comparison* comparison : repair.after.comparisons.mismatches()) {
      const Rule* rule = comparison->mismatch->rule;
      if (rule != nullptr && !rule->derived && !broken_before.contains(comparison->id()))
        unexplained_.insert(comparison->id());
    }
    current_ = std::move(repair.after);
    return true;
  }

  // A later finding describes the files as the earlier ones would mend them, and must say so.
  void qualify_by_patches(Finding& finding) const {
    for (const Patch& patch : current_.overlay.patches) {
      const Origin key = patch.key.origin();
      if (finding.points_at(key))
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
    return contains(deployment_.waived_rules, finding.rule);
  }

  // One setting that breaks several rules is one mistake.
  void propose(const Comparison& broken, Finding& finding) {
    if (broken.mismatch->rule->derived || finding.severity == Severity::note) return;
    Proposal proposal = propose_settings(current_, *broken.mismatch);
    if (proposal.fix.choices.empty()) return;
    if (!finding.fix.text.empty()) {
      proposal.fix.text += "; or " + finding.fix.text;
      for (Edit& edit : proposal.fix.edits) edit.is_certain = false;  // the user has a choice
    }
    finding.fix = proposal.fix;
    for (const Comparison* other : open()) {
      const Finding& follower = other->mismatch->finding;
      if (other->kind != broken.kind || follower.severity < finding.severity ||
          !proposal.mended.contains(other->id()) || is_waived(finding) || is_waived(follower))
        continue;
      finding.notes.push_back("also, " + follower.message);
      unexplained_.erase(other->id());
    }
  }

  // One fault in many layers or entry points is one finding.
  void add_or_join(const Comparison& comparison, Finding finding) {
    const bool may_join = comparison.mismatch->rule == nullptr &&
                          comparison.kind != Comparison::Kind::statement &&
                          (comparison.kind != Comparison::Kind::other || comparison.part.empty());
    const bool is_weight = comparison.kind == Comparison::Kind::weight && comparison.axis;
    const std::string& subject = is_weight ? comparison.part : comparison.what.subject;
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
  Checked current_;
  std::vector<Key>
      kept_keys_;  // each is blamed once, or a second fault could hide under its waiver
  std::set<std::string> unexplained_;
  std::map<std::size_t, std::vector<std::string>> joined_;  // subjects, by the finding's position
  Explanation explanation_;
};

}  // namespace

Explanation explain_mismatches(const Checked& checked) {
  return checked.comparisons.mismatches().empty() ? Explanation() : Explainer(checked).explain();
}

}  // namespace kvcontract
