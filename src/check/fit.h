// A shape that was found, against the forms that a contract allows for it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "check/comparison.h"
#include "language/scope.h"

namespace kvcontract {

struct Fit {
  std::vector<std::vector<const AxisTerm*>> terms;  // of each axis
  FactoredShape computed;
  Shape found;
  std::vector<std::size_t> wrong_axes;
  Trace trace;

  bool ranks_agree() const { return computed.size() == found.size(); }
  bool holds() const { return ranks_agree() && wrong_axes.empty(); }
  std::size_t misfits() const { return ranks_agree() ? wrong_axes.size() : found.size() + 1; }
};

enum class Grouping {
  as_written,
  each_term,  // a view, which has an axis for each factor
  all_terms,  // packed storage, of which only the element count is known
};

// The best of the tensor's possible forms. Empty if the tensor does not exist.
std::optional<Fit> fit_shape(Scope& scope, const Tensor& tensor, const Shape& found,
                             Grouping grouping = Grouping::as_written);

// Where an axis has one unknown factor and that is a quantity, learns the value that `fit.found`
// implies.
void infer_from(Scope& scope, const Fit& fit, const Origin& origin, Comparisons& out);

// The quantities that the wrong axes are made of.
std::vector<std::string> wrong_quantities(Scope& scope, const Fit& fit);

struct FitWording {
  std::string computed_verb;  // "allocates"
  std::string found_verb;     // "accepts"
  bool found_is_expected = false;
  std::function<std::string()> message;
};

// Adds a comparison like `pattern` for each axis.
void record_fit(Scope& scope, const Fit& fit, const Origin& origin, const Comparison& pattern,
                const FitWording& wording, const Tensor* diagnosable, Comparisons& comparisons);

}  // namespace kvcontract
