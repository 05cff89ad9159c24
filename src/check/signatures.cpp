#include <fmt/core.h>

#include <algorithm>

#include "check/compare.h"
#include "check/fit.h"
#include "core/text.h"
#include "language/shapes.h"
#include "readers/table.h"

namespace kvcontract {
namespace {

const std::string signature_rule = "entry-point-signature";

struct Passed {
  const Tensor* tensor;
  std::string index;  // empty if it is passed once
  Value index_value;
};

// "4x larger", or nothing if neither size divides the other.
std::string ratio_text(std::int64_t size, std::int64_t other) {
  if (size <= 0 || other <= 0) return {};
  if (size % other == 0) return fmt::format("{}x larger", size / other);
  return other % size == 0 ? fmt::format("{}x smaller", other / size) : "";
}

const std::string& name_of(const Tensor& tensor, const Operand& operand) {
  return operand.name.empty() ? tensor.name : operand.name;
}

class SignatureComparer {
 public:
  SignatureComparer(RuntimeScope& runtime, const Signature& signature, Comparisons& out)
      : runtime_(runtime), signature_(signature), out_(out) {}

  void compare(const EntryPoint& entry) {
    compare(entry.arguments, signature_.arguments, false);
    compare(entry.results, signature_.results, true);
  }

 private:
  void compare(const std::vector<OperandUse>& uses, const std::vector<Operand>& operands,
               bool are_results) {
    are_results_ = are_results;
    if (uses.empty() || uses[0].named_by.empty()) {
      runtime_.for_each_case([&] { compare_by_position(uses, operands); });
      return;
    }
    std::map<std::string_view, const Operand*> by_name;
    for (const Operand& operand : operands) by_name[operand.name] = &operand;
    for (const OperandUse& use : uses)
      runtime_.for_each_case([&] { compare_by_name(use, by_name); });
  }

  // Whether a name must be there is for a rule to say, in the runtime's words.
  void compare_by_name(const OperandUse& use,
                       const std::map<std::string_view, const Operand*>& operands) {
    const Evaluation::Tracer trace(runtime_.evaluation());
    const auto wanted = runtime_.holds(use.when);
    if (wanted == false) return;
    const Value name = runtime_.get(use.named_by);
    if (!wanted || !name.is_known()) {
      out_.leave_open(signature_.name, trace);
      return;
    }
    part_ = name.plain();
    const auto found = operands.find(part_);
    if (found != operands.end())
      compare_operand(*runtime_.contract().find_tensor(use.tensor), *found->second);
  }

  void compare_by_position(const std::vector<OperandUse>& uses,
                           const std::vector<Operand>& operands) {
    const Evaluation::Tracer trace(runtime_.evaluation());
    const auto passed = expand(uses);
    if (!passed) {
      out_.leave_open(signature_.name, trace);
      return;
    }
    // A runtime may ignore results.
    if (passed->size() > operands.size() || (passed->size() < operands.size() && !are_results_)) {
      add_wrong_count(*passed, std::ssize(operands), trace);
      return;
    }
    for (std::size_t position = 0; position < passed->size(); ++position) {
      const Passed& item = (*passed)[position];
      std::optional<Evaluation::Bound> bound;
      if (!item.index.empty()) bound.emplace(runtime_.evaluation(), item.index, item.index_value);
      part_ = fmt::format("{} {}", are_results_ ? "result" : "argument", position);
      compare_operand(*item.tensor, operands[position]);
    }
  }

  std::optional<std::vector<Passed>> expand(const std::vector<OperandUse>& uses) {
    std::vector<Passed> passed;
    for (const OperandUse& use : uses) {
      const Tensor* tensor = runtime_.contract().find_tensor(use.tensor);
      const auto wanted = runtime_.holds(use.when);
      const Value range = use.index.empty() ? Value::List(1) : runtime_.range_of(use.index);
      if (wanted == false) continue;
      if (!wanted || !range.is(Value::Type::list)) return std::nullopt;
      for (const Value& value : range.list()) passed.push_back({tensor, use.index, value});
    }
    return passed;
  }

  Comparison pattern(std::string_view aspect) const {
    return {
        Comparison::Kind::operand, {signature_rule, signature_.name}, part_ + std::string(aspect)};
  }

  void add(std::string_view aspect, const Trace& trace, const Value& computed, const Value& found,
           Finding finding) {
    Comparison& comparison = out_.all.emplace_back(pattern(aspect));
    if (computed == found) return;
    finding.rule = signature_rule;
    finding.expected = found;
    finding.actual = computed;
    Cause cause{.confidence = Confidence::possible};
    for (const auto& [name, value] : trace.quantities) cause.constraint.push_back(name);
    if (!cause.constraint.empty()) finding.causes = {cause};
    comparison.mismatch = {finding, computed, found, trace, runtime_.evaluation().current_case()};
  }

  void add_wrong_count(const std::vector<Passed>& passed, std::int64_t count, const Trace& trace) {
    std::vector<std::string> names;
    names.reserve(passed.size());
    for (const Passed& item : passed) names.push_back(item.tensor->name);
    part_ = are_results_ ? "results" : "arguments";
    add("", trace, std::int64_t{std::ssize(passed)}, count,
        {.message = fmt::format("`{}` has {}, but the runtime {} {}", signature_.name,
                                counted(count, are_results_ ? "result" : "argument"),
                                are_results_ ? "reads" : "passes", passed.size()),
         .labels = {{signature_.origin, ""}},
         .notes = {"those are " + listed(names, "and", 12)}});
  }

  void compare_operand(const Tensor& tensor, const Operand& operand) {
    if (!operand.shape) return;  // the function does not use it
    // The view goes first, as it shows each factor on its own.
    if (operand.view) compare_view(tensor, operand);
    const auto fit = fit_shape(runtime_, tensor, *operand.shape);
    if (!fit) return;
    if (out_.learnt.empty()) infer_from(runtime_, *fit, operand.origin, out_);
    if (!out_.learnt.empty()) return;  // all is compared again with what was learnt
    record_fit(runtime_, *fit, operand.origin, pattern(""),
               {are_results_ ? "expects" : "allocates", are_results_ ? "returns" : "accepts", true,
                [&] { return shape_message(tensor, operand, *fit); }},
               &tensor, out_);
    if (fit->ranks_agree() && operand.multiples.size() == fit->found.size())
      compare_multiples(tensor, operand, *fit);
    compare_dtype(tensor, operand);
  }

  std::string shape_message(const Tensor& tensor, const Operand& operand, const Fit& fit) const {
    if (!tensor.noun.empty() && fit.wrong_axes.size() == 1) {
      const std::size_t axis = fit.wrong_axes[0];
      const std::string ratio = ratio_text(fit.computed[axis].size().value_or(0), *fit.found[axis]);
      if (!ratio.empty())
        return fmt::format("{} are {} than `{}` accepts", tensor.noun, ratio, signature_.name);
    }
    return fmt::format("`{}` has `{}` as {}, but the runtime has it as {}", signature_.name,
                       name_of(tensor, operand), to_string(fit.found),
                       to_string(sizes_of(fit.computed)));
  }

  void compare_view(const Tensor& tensor, const Operand& operand) {
    const auto fit = fit_shape(runtime_, tensor, *operand.view, Grouping::each_term);
    if (!fit || !fit->ranks_agree()) return;  // a function may group the factors as it likes
    infer_from(runtime_, *fit, operand.view_origin, out_);
    const auto message = [&] {
      return fmt::format("`{}` views `{}` as {}, but the runtime sizes it for {}", signature_.name,
                         tensor.name, to_string(fit->found), to_string(sizes_of(fit->computed)));
    };
    record_fit(runtime_, *fit, operand.view_origin, pattern(" view"),
               {"allocates", "views", true, message}, nullptr, out_);
  }

  void compare_multiples(const Tensor& tensor, const Operand& operand, const Fit& fit) {
    for (std::size_t axis = 0; axis < fit.found.size(); ++axis) {
      const std::vector<Factor>& factors = fit.computed[axis].factors;
      const auto open =
          std::count_if(factors.begin(), factors.end(), [](const Factor& f) { return !f.size; });
      if (!operand.multiples[axis] || factors.size() < 2 || open != 1) continue;
      const std::int64_t step = *fit.computed[axis].known_part();
      add(" multiple", fit.trace, step, *operand.multiples[axis],
          {.message = fmt::format(
               "`{}` takes `{}` in multiples of {}, but the runtime pads it to multiples of {}",
               signature_.name, tensor.name, *operand.multiples[axis], step),
           .labels = {{operand.multiples_origin, ""}}});
    }
  }

  void compare_dtype(const Tensor& tensor, const Operand& operand) {
    const Evaluation::Tracer trace(runtime_.evaluation());
    const std::string dtype = dtype_of(runtime_, tensor);
    if (dtype.empty() || operand.dtype.empty()) return;
    add(" dtype", trace, dtype, operand.dtype,
        {.message = fmt::format("`{}` has `{}` as {}, but the runtime has it as {}",
                                signature_.name, name_of(tensor, operand), operand.dtype, dtype),
         .labels = {{operand.origin, ""}}});
  }

  RuntimeScope& runtime_;
  const Signature& signature_;
  Comparisons& out_;
  bool are_results_ = false;
  std::string part_;
};

Mismatch missing_entry_point(const EntryPoint& entry, const Value& wanted, const Document& module,
                             const std::vector<std::string>& exported) {
  Finding finding{
      .rule = "missing-entry-point",
      .message =
          fmt::format("{} has no function `{}{}`", module.path, entry.prefix, wanted.plain()),
      .causes = {{.confidence = Confidence::certain, .constraint = {entry.quantity}}},
      .fix = {fmt::format("export the module with {} {}", entry.quantity, wanted.plain())}};
  if (wanted.origin() != nullptr)
    finding.labels = {{*wanted.origin(), "the runtime looks one up for this"}};
  if (!exported.empty()) finding.fix.text += ", or list only " + listed(exported, "and", 12);
  return {.finding = finding};
}

}  // namespace

void compare_signatures(RuntimeScope& runtime, const Document& module, Comparisons& out) {
  for (const EntryPoint& entry : runtime.contract().entry_points) {
    if (entry.quantity.empty()) {
      for (const Signature& signature : module.signatures)
        SignatureComparer(runtime, signature, out).compare(entry);
      continue;
    }
    std::map<std::int64_t, const Signature*> exported;
    for (const Signature& signature : module.signatures) {
      if (!signature.name.starts_with(entry.prefix)) continue;
      if (const auto number = parse_integer(signature.name.substr(entry.prefix.size())))
        exported[*number] = &signature;
    }
    // If nothing says which the runtime will call, it may call any.
    Value::List all;
    std::vector<std::string> numbers;
    for (const auto& [number, signature] : exported) {
      all.push_back(Value(number).from(signature->origin));
      numbers.push_back(std::to_string(number));
    }
    const Value each = runtime.evaluate(entry.each);
    if (each.has_content()) require_type(each, Value::Type::list);
    for (const Value& listed_value : each.is(Value::Type::list) ? each.list() : all) {
      const Scope::Supposing supposing(runtime, entry.quantity, listed_value);
      const Value wanted = runtime.get(entry.quantity);
      const auto found =
          wanted.is(Value::Type::integer) ? exported.find(wanted.integer()) : exported.end();
      if (found == exported.end()) {
        out.add(Comparison::Kind::other, {"missing-entry-point", entry.prefix + wanted.plain()},
                missing_entry_point(entry, wanted, module, numbers));
        continue;
      }
      SignatureComparer(runtime, *found->second, out).compare(entry);
    }
  }
}

}  // namespace kvcontract
