#include "check/search.h"

namespace kvcontract {

Value::List values_that_work(Scope& scope, const std::string& name, const Value::List& candidates,
                             const std::function<bool(const Value&)>& works, std::size_t most) {
  Value::List working;
  for (auto value = candidates.begin(); value != candidates.end() && working.size() < most;
       ++value) {
    try {
      const Scope::Supposing supposing(scope, name, *value);
      if (works(*value)) working.push_back(*value);
    } catch (const InputError&) {
      continue;
    }
  }
  return working;
}

std::optional<Checked> try_change(const Checked& before, const Overlay& change,
                                  const LayerSample& sample) {
  try {
    Checked after = compare({before.resolved.deployment(), before.overlay.with(change)}, sample);
    if (after.comparisons.unchecked.size() > before.comparisons.unchecked.size())
      return std::nullopt;
    return after;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace kvcontract
