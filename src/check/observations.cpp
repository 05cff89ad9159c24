#include <fmt/core.h>

#include <algorithm>

#include "check/compare.h"
#include "check/fit.h"
#include "language/shapes.h"

namespace kvcontract {
namespace {

const std::string observation_rule = "tensor-shape";

void compare_observed_dtype(RuntimeScope& runtime, const Observation& observation,
                            Comparisons& out) {
  const Tensor& tensor = *observation.tensor;
  if (observation.dtype.empty() || !tensor.dtype) return;
  const Evaluation::Tracer trace(runtime.evaluation());
  const std::string dtype = dtype_of(runtime, tensor);
  if (dtype.empty()) {
    const std::string_view name = tensor.dtype->name;
    if (!runtime.contract().is_quantity(name) || runtime.get(name).is_known()) return;
    out.learnt.emplace(name, Value(observation.dtype).from(observation.origin));
    return;
  }
  out.add(Comparison::Kind::observation, {"tensor-dtype", tensor.name});
  if (dtype == observation.dtype) return;
  Finding finding{.rule = "tensor-dtype",
                  .message = fmt::format("`{}` is {}, but {} needs {}", tensor.name,
                                         observation.dtype, runtime.contract().name, dtype),
                  .expected = dtype,
                  .actual = observation.dtype,
                  .labels = {{observation.origin, ""}}};
  if (trace.has_quantity("cache_dtype")) {
    const Value stated = runtime.get("cache_dtype");
    finding.causes = {{.confidence = Confidence::certain, .constraint = {"cache_dtype"}}};
    finding.notes = {
        fmt::format("cache_dtype is {} ({})", stated.plain(), stated.origin()->place())};
    if (runtime.statements("cache_dtype").empty() && stated.origin()->flag.empty()) {
      finding.fix.text = "if you chose it, say so with --set cache_dtype=" + observation.dtype;
    }
  }
  out.all.back().mismatch = {.finding = finding, .trace = trace};
}

}  // namespace

void compare_observation(RuntimeScope& runtime, const Observation& observation, Comparisons& out) {
  // The user does not say from which layer or rank the tensor is, so any may do.
  const Tensor& tensor = *observation.tensor;
  std::optional<Fit> best;
  Value::Map best_case;
  runtime.for_each_case([&] {
    auto fit = fit_shape(runtime, tensor, observation.shape);
    if (!fit || (best && fit->misfits() >= best->misfits())) return;
    best = std::move(fit);
    best_case = runtime.evaluation().current_case();
  });
  const std::string& runtime_name = runtime.contract().name;
  if (!best) {
    out.add(Comparison::Kind::observation, {observation_rule, tensor.name},
            Mismatch{.finding = {
                         .rule = observation_rule,
                         .message = fmt::format("{} has no `{}` for this model and these settings",
                                                runtime_name, tensor.name),
                         .labels = {{observation.origin, ""}}}});
    return;
  }
  runtime.in_case(best_case, [&] {
    for (const auto& [index, value] : best_case) runtime.get(index);
    infer_from(runtime, *best, observation.origin, out);
    const auto message = [&] {
      return fmt::format("`{}` is {}, but {} needs {}", tensor.name, to_string(observation.shape),
                         runtime_name, to_string(sizes_of(best->computed)));
    };
    record_fit(
        runtime, *best, observation.origin,
        {Comparison::Kind::observation, {observation_rule, tensor.name}, observation.origin.flag},
        {"needs", "has", false, message}, &tensor, out);
    const auto is_unknown = [](const auto& quantity) {
      return quantity.second.is(Value::Type::unknown);
    };
    if (std::any_of(best->trace.quantities.begin(), best->trace.quantities.end(), is_unknown)) {
      out.leave_open("some axes of " + tensor.name, best->trace);
    }
    compare_observed_dtype(runtime, observation, out);
  });
}

}  // namespace kvcontract
