#include "check/fit.h"

#include <algorithm>

#include "core/lists.h"
#include "core/quantity.h"
#include "language/shapes.h"

namespace kvcontract {
namespace {

const Axis* plain_axis(const Scope& scope, const AxisTerm& term) {
  const auto axis = scope.contract().axes.find(term.names[0]);
  return term.kind == AxisTerm::Kind::whole && axis != scope.contract().axes.end() ? &axis->second
                                                                                   : nullptr;
}

bool axis_fits(const Scope& scope, const Fit& fit, std::size_t axis) {
  const Size found = fit.found[axis];
  const Size size = fit.computed[axis].size();
  if (!found) return true;
  if (!size) {
    const Size part = fit.computed[axis].known_part();
    return part > 0 ? *found % *part == 0 : part == found;
  }
  const Axis* only = fit.terms[axis].size() == 1 ? plain_axis(scope, *fit.terms[axis][0]) : nullptr;
  return only != nullptr && only->padded ? found >= size : found == size;
}

Fit fit_form(Scope& scope, const Form& form, const Shape& found, Grouping grouping) {
  Fit fit{.found = found};
  const FactoredShape written = shape_of(scope, form);
  for (std::size_t axis = 0; axis < written.size(); ++axis) {
    for (std::size_t term = 0; term < form.axes[axis].size(); ++term) {
      if (fit.terms.empty() || grouping == Grouping::each_term ||
          (grouping == Grouping::as_written && term == 0)) {
        fit.terms.emplace_back();
        fit.computed.emplace_back();
      }
      fit.terms.back().push_back(&form.axes[axis][term]);
      fit.computed.back().factors.push_back(written[axis].factors[term]);
    }
  }
  for (std::size_t axis = 0; fit.ranks_agree() && axis < found.size(); ++axis) {
    if (!axis_fits(scope, fit, axis)) fit.wrong_axes.push_back(axis);
  }
  return fit;
}

// For `expected` and `actual`: an axis that `shape` leaves open takes its size from `other`.
Value shape_or(const Shape& shape, const Shape& other) {
  Value::List sizes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Size size = shape[axis] || shape.size() != other.size() ? shape[axis] : other[axis];
    sizes.push_back(size ? Value(*size) : Value::null());
  }
  return sizes;
}

}  // namespace

std::optional<Fit> fit_shape(Scope& scope, const Tensor& tensor, const Shape& found,
                             Grouping grouping) {
  const Evaluation::Tracer trace(scope.evaluation());
  std::optional<Fit> best;
  for (const Form* form : possible_forms(scope, tensor.forms)) {
    Fit fit = fit_form(scope, *form, found, grouping);
    // The last form is the usual one.
    if (!best || fit.misfits() <= best->misfits()) best = std::move(fit);
  }
  if (best) best->trace = trace;
  return best;
}

void infer_from(Scope& scope, const Fit& fit, const Origin& origin, Comparisons& out) {
  for (std::size_t axis = 0; fit.ranks_agree() && axis < fit.found.size(); ++axis) {
    const std::vector<Factor>& factors = fit.computed[axis].factors;
    const auto is_unknown = [](const Factor& factor) { return !factor.size; };
    if (std::count_if(factors.begin(), factors.end(), is_unknown) != 1) continue;
    const Axis* open = plain_axis(
        scope, *fit.terms[axis][std::find_if(factors.begin(), factors.end(), is_unknown) -
                                factors.begin()]);
    if (open == nullptr || !open->size || open->size->kind != Expression::Kind::name) continue;

    const std::string_view name = open->size->name;
    const Size part = fit.computed[axis].known_part();
    if (!scope.contract().is_quantity(name) || scope.get(name).is_known()) continue;
    if (!fit.found[axis] || !(part > 0) || *fit.found[axis] % *part != 0) continue;
    const std::int64_t value = *fit.found[axis] / *part;
    const Quantity* shared = find_quantity(name);
    if (shared != nullptr && (value < shared->least || value > shared->most)) continue;
    out.learnt.emplace(name, Value(value).from(origin));
  }
}

std::vector<std::string> wrong_quantities(Scope& scope, const Fit& fit) {
  const Evaluation::Tracer trace(scope.evaluation());
  for (const std::size_t axis : fit.wrong_axes) {
    for (const AxisTerm* term : fit.terms[axis]) factor_of(scope, *term);
  }
  std::vector<std::string> names;
  for (const auto& [name, value] : trace.quantities) {
    // A degree of one, or a size that the model lacks, plays no part.
    const bool is_idle = value.is_nothing() || (name.ends_with("_parallel") && value == 1);
    if (!is_idle) names.push_back(name);
  }
  return names;
}

void record_fit(Scope& scope, const Fit& fit, const Origin& origin, const Comparison& pattern,
                const FitWording& wording, const Tensor* diagnosable, Comparisons& comparisons) {
  const auto mismatch = [&] {
    Finding finding{.rule = pattern.what.rule,
                    .message = wording.message(),
                    .expected = shape_or(sizes_of(fit.computed), fit.found),
                    .actual = shape_or(fit.found, sizes_of(fit.computed)),
                    .labels = {{origin, ""}}};
    if (wording.found_is_expected) std::swap(finding.expected, finding.actual);
    return Mismatch{.finding = finding,
                    .trace = fit.trace,
                    .indices = scope.evaluation().current_case(),
                    .tensor = diagnosable,
                    .found_shape = fit.found};
  };
  if (!fit.ranks_agree()) {
    Comparison& comparison = comparisons.all.emplace_back(pattern);
    comparison.mismatch = mismatch();
    comparison.mismatch->finding.notes.push_back("the contract's axes are " +
                                                 to_string(fit.computed));
    return;
  }
  for (std::size_t axis = 0; axis < fit.found.size(); ++axis) {
    Comparison& comparison = comparisons.all.emplace_back(pattern);
    comparison.axis = axis;
    comparison.product = fit.computed[axis];
    if (!contains(fit.wrong_axes, axis)) continue;
    Mismatch& wrong = comparison.mismatch.emplace(mismatch());
    wrong.computed = comparison.product.known_part().value_or(0);
    wrong.found = *fit.found[axis];
    wrong.finding.arithmetic = {{wording.found_verb, Product{{{.size = fit.found[axis]}}}, origin},
                                {wording.computed_verb, comparison.product}};
  }
}

}  // namespace kvcontract
