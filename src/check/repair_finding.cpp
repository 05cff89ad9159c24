#include "check/repair_finding.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/wording.h"
#include "core/lists.h"
#include "core/text.h"
#include "language/shapes.h"

namespace kvcontract {
namespace {

std::string instruction(const Repair& repair, bool name_file) {
  const Origin origin = repair.patch.key.origin();
  const Value& value = repair.patch.value;
  if (origin.flag.starts_with("--set"))
    return fmt::format("use --set {}={}", origin.key, value.plain());
  const std::string where = name_file && !origin.file.empty() ? " in " + origin.file : "";
  if (repair.working_values.size() > 1) {
    std::vector<std::string> values;
    values.reserve(repair.working_values.size());
    for (const std::int64_t each : repair.working_values) values.push_back(std::to_string(each));
    return fmt::format("set {}{} to the model's own value; the shapes allow {}", origin.key, where,
                       listed(values, "and", 10));
  }
  return fmt::format("set {} to {}{}", origin.key,
                     origin.file.empty() ? value.plain() : value.literal(), where);
}

Cause cause_of(const Repair& repair, Confidence confidence) {
  Cause cause = repair.mistake
                    ? repair.mistake->cause
                    : Cause{.constraint = {repair.quantity.empty() ? repair.patch.key.origin().key
                                                                   : repair.quantity}};
  cause.confidence = confidence;
  return cause;
}

// Repairs of one quantity in different files are one cause: the files disagree on it.
std::vector<Cause> causes_of(const std::vector<Repair>& repairs) {
  const Repair& first = repairs[0];
  std::vector<Cause> causes = {cause_of(first, Confidence::certain)};
  std::vector<std::string> quantities = {first.quantity};
  for (const Repair& other : repairs) {
    if (contains(quantities, other.quantity)) continue;
    quantities.push_back(other.quantity);
    causes.push_back(cause_of(other, Confidence::possible));
    const bool stands_out =
        first.mistake && !other.mistake && causes[0].confidence != Confidence::possible;
    causes[0].confidence = stands_out ? Confidence::likely : Confidence::possible;
  }
  return causes;
}

// The mismatch that shows the most: a whole page before one of its factors.
const Comparison& lead_of(const std::vector<const Comparison*>& mended) {
  return **std::min_element(mended.begin(), mended.end(),
                            [](const Comparison* a, const Comparison* b) {
                              return std::pair(a->kind, b->product.factors.size()) <
                                     std::pair(b->kind, a->product.factors.size());
                            });
}

std::optional<FactoredShape> first_tensor_shape(const Deployment& deployment,
                                                const std::vector<Patch>& patches,
                                                const Value::Map& indices) {
  std::optional<FactoredShape> shape;
  if (!deployment.has_runtime || deployment.runtime->tensors.empty()) return shape;
  Binding binding(deployment, patches);
  binding.runtime.in_case(indices, [&] {
    const auto forms = possible_forms(binding.runtime, deployment.runtime->tensors[0].forms);
    if (!forms.empty()) shape = shape_of(binding.runtime, *forms.back());
  });
  return shape;
}

// With no module to fail against, shows what the key does to the cache.
void show_effect(const Repair& repair, const Mismatch& lead, const Deployment& deployment,
                 std::vector<Patch> patches, Finding& finding) {
  const auto before = first_tensor_shape(deployment, patches, lead.indices);
  patches.push_back(repair.patch);
  const auto after = first_tensor_shape(deployment, patches, lead.indices);
  if (!before || !after || before->size() != after->size()) return;
  for (std::size_t axis = 0; axis < before->size(); ++axis) {
    if ((*before)[axis].factors.size() > 1 && (*before)[axis].size() != (*after)[axis].size()) {
      finding.arithmetic = {{"needs", (*after)[axis]}, {"allocates", (*before)[axis]}};
    }
  }
}

Label key_label(const Repair& repair) {
  const Key& key = repair.patch.key;
  const std::string taken = repair.quantity.empty() ? "" : amount_of(repair.quantity, repair.was);
  if (!key.is_written()) {
    return {key.origin(), fmt::format("has no `{}`{}", key.origin().key,
                                      taken.empty() ? "" : ", which means " + taken)};
  }
  if (taken.empty()) return {key.origin(), ""};
  return {key.origin(),
          (repair.authority == 0 ? "the runtime takes this as " : "this gives ") + taken};
}

void note_consequences(const Repair& repair, const Comparison& lead,
                       const std::vector<const Comparison*>& mended, Finding& finding) {
  std::vector<std::string> subjects;
  for (const Comparison* comparison : mended) {
    const std::string& subject =
        comparison->mismatch->rule != nullptr ? comparison->what.rule : comparison->what.subject;
    if (comparison->kind != Comparison::Kind::statement && subject != lead.what.subject &&
        !contains(subjects, subject)) {
      subjects.push_back(subject);
    }
  }
  if (!subjects.empty()) finding.notes.push_back("it also breaks " + listed(subjects, "and", 3));
  for (const Comparison* comparison : repair.after.mismatches()) {
    const Mismatch& follower = *comparison->mismatch;
    if (follower.rule != nullptr && follower.rule->derived && !follower.finding.fix.empty()) {
      finding.fix += ", and " + follower.finding.fix;
    }
  }
}

}  // namespace

Finding finding_of(const std::vector<Repair>& repairs, const std::vector<const Comparison*>& open,
                   const Deployment& deployment, const std::vector<Patch>& applied) {
  const Repair& repair = repairs[0];
  std::vector<const Comparison*> mended = open;
  std::erase_if(mended,
                [&](const Comparison* item) { return !repair.mended.contains(item->id()); });
  const Comparison& lead = lead_of(mended);

  Finding finding = lead.mismatch->finding;
  finding.rule = rule_of_quantity(repair.quantity);
  finding.blames_expected = lead.kind == Comparison::Kind::weight;
  finding.causes = causes_of(repairs);
  finding.fix = instruction(repair, false);
  if (repair.mistake) finding.notes.push_back(repair.mistake->story);

  std::vector<Label> labels = {key_label(repair)};
  const auto add_labels = [&](const Comparison& comparison) {
    for (const Label& label : comparison.mismatch->finding.labels) {
      const auto same = [&](const Label& other) {
        return other.origin.place() == label.origin.place();
      };
      if (std::none_of(labels.begin(), labels.end(), same)) labels.push_back(label);
    }
  };
  add_labels(lead);
  for (const Comparison* comparison : mended) {
    if (comparison->kind == Comparison::Kind::statement && !repair.mistake) add_labels(*comparison);
  }
  finding.labels = labels;

  // What was found is a bare number until the repair names its factors.
  const auto after = std::find_if(repair.after.all.begin(), repair.after.all.end(),
                                  [&](const Comparison& item) { return item.id() == lead.id(); });
  if (!finding.arithmetic.empty() && after != repair.after.all.end() &&
      after->product.size() == finding.arithmetic[0].product.size()) {
    finding.arithmetic[0].product = after->product;
  }
  if (lead.kind == Comparison::Kind::statement && repair.authority == 0) {
    show_effect(repair, *lead.mismatch, deployment, applied, finding);
  }
  note_consequences(repair, lead, mended, finding);
  for (std::size_t other = 1; other < std::min<std::size_t>(repairs.size(), 4); ++other) {
    finding.notes.push_back("the files would also agree if you " +
                            instruction(repairs[other], true));
  }
  return finding;
}

}  // namespace kvcontract
