#include "check/latent.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "check/compare.h"
#include "core/quantity.h"
#include "core/text.h"

namespace kvcontract {
namespace {

constexpr std::int64_t largest_searched = 1 << 18;

// Every small number, and then ever coarser multiples, as limits in kernels are tiles and powers.
Value::List ladder(std::int64_t steps_per_doubling, std::int64_t most) {
  Value::List values;
  for (std::int64_t value = 1, step = 1; value <= most; value += step) {
    values.emplace_back(value);
    if (value == 2 * steps_per_doubling * step) step *= 2;
  }
  return values;
}

Value searched(const Value& value) { return value.from(Origin{.rule = "found by search"}); }

bool is_asserted(const Rule& rule) { return !rule.advice.asserted.empty(); }

// A rule that cites no source claims nothing about what a runtime checks.
bool is_needed(const Rule& rule) {
  return !is_asserted(rule) && rule.advice.severity == Severity::error &&
         !rule.advice.source.empty();
}

class LatentSearch {
 public:
  LatentSearch(const Deployment& deployment, const Rule& rule)
      : binding_(deployment), runtime_(binding_.runtime), rule_(rule) {}

  std::optional<Finding> search() {
    const std::vector<std::string> free = free_quantities();
    for (const std::string& name : free) {
      if (!runtime_.get(name).is_known()) start_admitted(name);
    }
    if (auto finding = try_setting()) return finding;
    for (const std::string& name : free) {
      if (auto finding = vary({name}, 32)) return finding;
    }
    for (std::size_t second = 1; second < free.size(); ++second) {
      for (std::size_t first = 0; first < second; ++first) {
        if (auto finding = vary({free[first], free[second]}, 2)) return finding;
      }
    }
    return std::nullopt;
  }

 private:
  std::vector<std::string> free_quantities() {
    std::vector<std::string> names;
    runtime_.in_case({}, [&] {
      const Evaluation::Tracer trace(binding_.evaluation);
      add_names(rule_.when ? &*rule_.when : nullptr);
      for (const auto& [name, requirement] : rule_.alternatives) add_names(&requirement);
      for (const auto& [name, value] : trace.quantities) {
        if (!is_model_quantity(name) && runtime_.statements(name).empty()) names.push_back(name);
      }
    });
    return names;
  }

  // Reads every name, and not only those on the branches that today's values take.
  void add_names(const Expression* expression) {
    if (expression == nullptr) return;
    if (expression->kind == Expression::Kind::name) {
      runtime_.get(expression->name);
      const auto definition = runtime_.contract().definitions.find(expression->name);
      const bool is_defined = definition != runtime_.contract().definitions.end() &&
                              !runtime_.contract().is_quantity(expression->name);
      if (is_defined && seen_.insert(expression->name).second) add_names(&definition->second);
    }
    for (const Expression& operand : expression->operands) add_names(&operand);
  }

  bool sizes_an_axis(const std::string& name) const {
    const ByName<Axis>& axes = runtime_.contract().axes;
    return std::any_of(axes.begin(), axes.end(), [&](const auto& axis) {
      return axis.second.size && axis.second.size->name == name;
    });
  }

  Value::List values_of(const std::string& name, std::int64_t steps_per_doubling) const {
    const Value::List& declared = runtime_.contract().declared_values(name);
    if (!declared.empty()) return declared;
    const Quantity* shared = find_quantity(name);
    // An added quantity with no default may be a name, and no number.
    const bool is_count =
        shared != nullptr ? shared->type == Quantity::Type::count
                          : runtime_.contract().definitions.contains(name) || sizes_an_axis(name);
    if (!is_count) return {};
    return ladder(steps_per_doubling,
                  shared != nullptr ? std::min(shared->most, largest_searched) : largest_searched);
  }

  // Throws InputError where a value makes no sense to the contract.
  bool is_admitted() {
    const std::vector<Rule>& rules = runtime_.contract().rules;
    return std::all_of(rules.begin(), rules.end(), [&](const Rule& rule) {
      return !is_asserted(rule) || rule.advice.severity != Severity::error ||
             rule_stands(runtime_, rule);
    });
  }

  void start_admitted(const std::string& name) {
    for (const Value& value : values_of(name, 32)) {
      runtime_.assume(name, searched(value));
      chosen_[name] = value;
      try {
        if (is_admitted()) return;
      } catch (const InputError&) {
        continue;
      }
    }
  }

  std::optional<Finding> vary(std::vector<std::string> names, std::int64_t steps_per_doubling) {
    if (names.empty()) return try_setting();
    const std::string name = names.back();
    names.pop_back();
    const Value::Map before = chosen_;
    for (const Value& value : values_of(name, steps_per_doubling)) {
      const Scope::Supposing supposing(runtime_, name, searched(value));
      chosen_[name] = value;
      if (auto finding = vary(names, steps_per_doubling)) return finding;
    }
    chosen_ = before;
    return std::nullopt;
  }

  std::optional<Finding> try_setting() {
    Comparisons comparisons;
    try {
      if (rule_stands(runtime_, rule_) || !is_admitted()) return std::nullopt;
      compare_rules(runtime_, Comparison::Kind::runtime_rule, "", comparisons);
    } catch (const InputError&) {
      return std::nullopt;
    }
    const auto broken = comparisons.mismatches();
    Finding finding = (*std::find_if(broken.begin(), broken.end(), [&](const Comparison* item) {
                        return item->mismatch->rule == &rule_;
                      }))->mismatch->finding;
    std::vector<std::string> settings;
    for (const auto& [name, value] : chosen_)
      settings.push_back(fmt::format("{}={}", name, value.plain()));
    finding.severity = Severity::warning;
    finding.message = fmt::format("latent fault: with {}, which passes the checks of {}, {}",
                                  settings.empty() ? "this deployment" : join(settings, " "),
                                  runtime_.contract().name, finding.message);
    finding.failing_case = chosen_;
    return finding;
  }

  Binding binding_;
  RuntimeScope& runtime_;
  const Rule& rule_;
  std::set<std::string> seen_;
  Value::Map chosen_;
};

}  // namespace

std::vector<Finding> latent_faults(const Deployment& deployment) {
  std::vector<Finding> findings;
  for (const Rule& rule : deployment.runtime->rules) {
    if (!is_needed(rule)) continue;
    if (auto finding = LatentSearch(deployment, rule).search())
      findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace kvcontract
