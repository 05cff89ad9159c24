#include "check/latent.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "check/search.h"
#include "core/quantity.h"
#include "core/text.h"

namespace kvcontract {
namespace {

constexpr std::int64_t largest_searched = 1 << 18;

// Every small number, and then ever coarser multiples, as limits in kernels are tiles and powers.
Value::List ladder(std::int64_t steps_per_doubling) {
  Value::List values;
  for (std::int64_t value = 1, step = 1; value <= largest_searched; value += step) {
    values.emplace_back(value);
    if (value == 2 * steps_per_doubling * step) step *= 2;
  }
  return values;
}

bool is_asserted(const Rule& rule) { return !rule.advice.asserted->empty(); }

// A rule that cites no source claims nothing about what a runtime checks.
bool is_needed(const Rule& rule) {
  return !is_asserted(rule) && rule.advice.severity == Severity::error &&
         !rule.advice.source.empty();
}

class LatentSearch {
 public:
  LatentSearch(RuntimeScope& runtime, const Rule& rule) : runtime_(runtime), rule_(rule) {}

  std::optional<Finding> search() {
    const std::vector<std::string> free = free_quantities();
    // Each unknown one starts at the least value that the runtime admits.
    Value::Map start;
    for (const std::string& name : free) {
      const Scope::Supposing so_far(runtime_, start);
      const Value::List values =
          runtime_.get(name).is_known() ? Value::List() : values_of(name, 32);
      const auto admitted = values_that_work(
          runtime_, name, values, [&](const Value&) { return is_admitted(); }, 1);
      if (!values.empty()) start[name] = admitted.empty() ? values.back() : admitted[0];
    }
    const Scope::Supposing started(runtime_, start);
    vary({}, 0);
    for (const std::string& name : free) vary({name}, 32);
    for (std::size_t second = 1; second < free.size(); ++second) {
      for (std::size_t first = 0; first < second; ++first) vary({free[first], free[second]}, 2);
    }
    return found_;
  }

 private:
  std::vector<std::string> free_quantities() {
    std::vector<std::string> names;
    runtime_.in_case({}, [&] {
      const Evaluation::Tracer trace(runtime_.evaluation());
      add_names(rule_.when ? &*rule_.when : nullptr);
      for (const auto& [name, requirement] : rule_.alternatives) add_names(&*requirement);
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
      if (is_defined && seen_.emplace(expression->name).second) add_names(&*definition->second);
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
    Value::List values = runtime_.contract().declared_values(name);
    const Quantity* shared = find_quantity(name);
    // An added quantity with no default may be a name, and no number.
    const bool is_count =
        shared != nullptr ? shared->type == Quantity::Type::count
                          : runtime_.contract().definitions.contains(name) || sizes_an_axis(name);
    if (values.empty() && is_count) values = ladder(steps_per_doubling);
    for (Value& value : values) value = value.from(Origin{.rule = "found by search"});
    return values;
  }

  bool is_admitted() {
    return std::ranges::all_of(runtime_.contract().rules, [&](const Rule& rule) {
      return !is_asserted(rule) || rule.advice.severity != Severity::error ||
             rule_stands(runtime_, rule);
    });
  }

  // Tries each combination of values for `names`, until one breaks the rule.
  bool vary(std::vector<std::string> names, std::int64_t steps_per_doubling) {
    if (found_) return true;
    if (names.empty()) return try_setting();
    const std::string name = names.back();
    names.pop_back();
    const auto vary_others = [&](const Value&) { return vary(names, steps_per_doubling); };
    return !values_that_work(runtime_, name, values_of(name, steps_per_doubling), vary_others, 1)
                .empty();
  }

  bool try_setting() {
    try {
      if (rule_stands(runtime_, rule_) || !is_admitted()) return false;
      found_ = violation_of(runtime_, rule_);
    } catch (const InputError&) {
      return false;
    }
    std::vector<std::string> settings;
    for (const auto& [name, value] : runtime_.assumed())
      settings.push_back(fmt::format("{}={}", name, value.plain()));
    found_->severity = Severity::warning;
    found_->message = fmt::format("latent fault: with {}, which passes the checks of {}, {}",
                                  settings.empty() ? "this deployment" : join(settings, " "),
                                  runtime_.contract().name, found_->message);
    found_->failing_case = runtime_.assumed();
    return true;
  }

  RuntimeScope& runtime_;
  const Rule& rule_;
  std::set<std::string> seen_;
  std::optional<Finding> found_;
};

}  // namespace

std::vector<Finding> latent_faults(const Resolved& resolved) {
  std::vector<Finding> findings;
  for (const Rule& rule : resolved.deployment().runtime->rules) {
    if (!is_needed(rule)) continue;
    // An evaluation may do only so much work, so each rule gets its own.
    if (auto finding = LatentSearch(resolved.with({}).runtime(), rule).search())
      findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace kvcontract
