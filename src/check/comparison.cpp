#include "check/comparison.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/quantity.h"
#include "core/text.h"

namespace kvcontract {

void Comparisons::leave_open(const std::string& subject, const Trace& trace) {
  if (std::any_of(unchecked.begin(), unchecked.end(),
                  [&](const Unchecked& item) { return item.subject == subject; }))
    return;
  std::vector<std::string> unknown;
  for (const auto& [name, value] : trace.quantities) {
    if (value.is(Value::Type::unknown)) unknown.push_back(name);
  }
  const std::string reason = unknown.empty() ? "the files do not show enough to tell"
                                             : fmt::format("nothing states {}; give --set {}=VALUE",
                                                           listed(unknown), unknown[0]);
  const auto is_models = [](const std::string& name) { return is_model_quantity(name); };
  if (has_model && std::ranges::all_of(unknown, is_models)) {
    unchecked.push_back(
        unmodelled(subject, fmt::format("`{}` cannot be decided: {}", subject, reason)));
  } else {
    unchecked.push_back({Unchecked::Kind::open, subject, reason});
  }
}

void Comparisons::leave_packed(const std::string& subject, const Weight& weight,
                               const std::string& path) {
  const std::string reason = fmt::format(
      "`{}` is packed in a way that we do not know, so it was not compared", weight.name);
  unchecked.emplace_back(unmodelled(subject, reason, weight.origin)).within = path;
}

std::vector<const Comparison*> Comparisons::mismatches() const {
  std::vector<const Comparison*> broken;
  for (const Comparison& comparison : all) {
    if (comparison.mismatch) broken.push_back(&comparison);
  }
  std::stable_sort(broken.begin(), broken.end(),
                   [](const Comparison* a, const Comparison* b) { return a->kind < b->kind; });
  return broken;
}

std::set<std::string> Comparisons::broken_ids() const {
  std::set<std::string> ids;
  for (const Comparison& comparison : all) {
    if (comparison.mismatch) ids.insert(comparison.id());
  }
  return ids;
}

}  // namespace kvcontract
