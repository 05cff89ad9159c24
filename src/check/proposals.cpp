#include "check/proposals.h"

#include "check/compare.h"
#include "core/checked.h"
#include "core/lists.h"
#include "core/quantity.h"
#include "core/text.h"

namespace kvcontract {
namespace {

constexpr std::int64_t near_steps = 64;
constexpr int most_full_trials = 24;  // in each direction
constexpr std::size_t most_named_values = 4;

void add_literals(const Expression& expression, std::set<std::int64_t>& numbers) {
  if (expression.value.is(Value::Type::integer)) numbers.insert(expression.value.integer());
  for (const Expression& operand : expression.operands) add_literals(operand, numbers);
}

// Where a rule is likely to turn: near the value, and at what the rule's other numbers make.
std::set<std::int64_t> turning_points(std::int64_t value, const Mismatch& mismatch) {
  std::set<std::int64_t> numbers;
  for (const auto& [name, requirement] : mismatch.rule->alternatives)
    add_literals(requirement, numbers);
  for (const auto& [name, other] : mismatch.trace.quantities) {
    if (other.is(Value::Type::integer)) numbers.insert(other.integer());
  }
  for (std::int64_t power = 1; power <= 1 << 20; power *= 2) numbers.insert(power);
  std::erase_if(numbers, [](std::int64_t number) { return number < 1; });

  std::set<std::int64_t> points = numbers;
  for (std::int64_t step = -near_steps; step <= near_steps; ++step) points.insert(value + step);
  for (const std::int64_t number : numbers) {
    points.insert(
        {value / number * number, checked_multiply(value / number + 1, number).value_or(0)});
    for (const auto& [name, other] : mismatch.trace.quantities) {
      if (!other.is(Value::Type::integer)) continue;
      points.insert(
          {other.integer() / number, checked_multiply(other.integer(), number).value_or(0)});
    }
  }
  return points;
}

// The flag or key that holds the value as it is, or else the quantity. A default may be the value
// of another quantity's flag.
std::string users_name_for(RuntimeScope& runtime, const std::string& quantity, const Value& value) {
  bool is_stated = false;
  runtime.in_case({}, [&] { is_stated = !runtime.statements(quantity).empty(); });
  if (!is_stated) return quantity;
  const Origin origin = value.origin_or();
  const bool is_switch = value.is(Value::Type::boolean) && !origin.flag.empty();
  return origin.rule.empty() && !origin.key.empty() && !is_switch ? origin.key : quantity;
}

class Proposer {
 public:
  Proposer(const Deployment& deployment, const std::vector<Patch>& patches,
           const Comparisons& current, const Comparison& broken)
      : deployment_(deployment),
        patches_(patches),
        current_(current),
        mismatch_(*broken.mismatch),
        quick_(deployment, patches) {
    compare_all(quick_);  // for what it learns from shapes
  }

  Proposal propose() {
    std::vector<std::string> options;
    const std::vector<Cause>& causes = mismatch_.finding.causes;
    for (const auto& [name, value] : mismatch_.trace.quantities) {
      const bool is_blamed = !causes.empty() && contains(causes[0].constraint, name);
      if (!is_blamed || is_model_quantity(name) || !value.is_known()) continue;
      const std::vector<std::string> values = working_values(name, value);
      if (!values.empty())
        options.push_back(users_name_for(quick_.runtime, name, value) + ' ' + listed(values, "or"));
    }
    if (!options.empty()) proposal_.text = "use " + join(options, "; or ");
    return proposal_;
  }

 private:
  std::vector<std::string> working_values(const std::string& name, const Value& value) {
    std::vector<std::string> working;
    const Value::List& declared = deployment_.runtime->declared_values(name);
    const Quantity* shared = find_quantity(name);
    if (!declared.empty()) {
      for (const Value& other : declared) {
        if (working.size() < most_named_values && passes_rule(name, other) &&
            passes_all(name, other))
          working.push_back(other.plain());
      }
    } else if (value.is(Value::Type::integer) && value.integer() >= 0 &&
               value.integer() < INT64_MAX / 2) {
      std::set<std::int64_t> points = turning_points(value.integer(), mismatch_);
      std::erase_if(points, [&](std::int64_t point) {
        return point < 1 || (shared != nullptr && point > shared->most);
      });
      const auto add_nearest = [&](auto point, const auto& end) {
        for (int trials = 0; point != end && trials < most_full_trials; ++point) {
          if (!passes_rule(name, *point)) continue;
          ++trials;
          if (!passes_all(name, *point)) continue;
          working.push_back(std::to_string(*point));
          return;
        }
      };
      add_nearest(std::make_reverse_iterator(points.lower_bound(value.integer())), points.rend());
      add_nearest(points.upper_bound(value.integer()), points.end());
    }
    return working;
  }

  bool passes_rule(const std::string& name, const Value& value) {
    try {
      const Scope::Supposing supposing(quick_.runtime, name, value);
      return rule_stands(quick_.runtime, *mismatch_.rule);
    } catch (const InputError&) {
      return false;
    }
  }

  // It may break nothing as grave, and leave no error that has to do with this quantity.
  bool passes_all(const std::string& name, const Value& value) {
    std::set<std::string> mended = current_.broken_ids();
    try {
      Binding binding(deployment_, patches_);
      binding.runtime.assume(name, value);
      const Comparisons after = compare_all(binding);
      if (after.unchecked.size() > current_.unchecked.size()) return false;
      for (const Comparison* comparison : after.mismatches()) {
        const bool is_old = mended.erase(comparison->id()) > 0;
        const Mismatch& left = *comparison->mismatch;
        const Severity severity = left.finding.severity;
        if (!is_old ? severity <= std::max(mismatch_.finding.severity, Severity::unchecked)
                    : severity == Severity::error && left.trace.has_quantity(name))
          return false;
      }
    } catch (const InputError&) {
      return false;
    }
    if (proposal_.mended.empty()) proposal_.mended = mended;
    return true;
  }

  const Deployment& deployment_;
  const std::vector<Patch>& patches_;
  const Comparisons& current_;
  const Mismatch& mismatch_;
  Binding quick_;
  Proposal proposal_;
};

}  // namespace

Proposal propose_settings(const Deployment& deployment, const std::vector<Patch>& patches,
                          const Comparisons& current, const Comparison& broken) {
  return Proposer(deployment, patches, current, broken).propose();
}

}  // namespace kvcontract
