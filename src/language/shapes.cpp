#include "language/shapes.h"

#include <fmt/core.h>

#include "core/checked.h"
#include "core/dtype.h"
#include "core/error.h"
#include "core/lists.h"
#include "core/text.h"

namespace kvcontract {

std::vector<const Form*> possible_forms(Scope& scope, const std::vector<Form>& forms) {
  std::vector<const Form*> possible;
  for (const Form& form : forms) {
    const auto holds = scope.holds(form.when);
    if (holds != false) possible.push_back(&form);
    if (holds == true) break;
  }
  return possible;
}

Size axis_size(Scope& scope, const std::string& name) {
  const auto axis = scope.contract().axes.find(name);
  if (axis == scope.contract().axes.end()) return parse_integer(name);
  if (!axis->second.size) return std::nullopt;
  const Value value = scope.evaluate(*axis->second.size);
  if (!value.has_content()) return std::nullopt;
  const Size size = whole_number(value);
  if (size >= 0) return size;
  throw InputError(value.origin_or(axis->second.size->origin()),
                   fmt::format("the axis `{}` cannot have {} entries", name, value.literal()));
}

Factor factor_of(Scope& scope, const AxisTerm& term) {
  std::vector<std::string> units;
  Shape sizes;
  for (const std::string& name : term.names) {
    sizes.push_back(axis_size(scope, name));
    const auto axis = scope.contract().axes.find(name);
    const std::string unit = axis == scope.contract().axes.end() ? "" : axis->second.unit;
    if (!unit.empty() && !contains(units, unit)) {
      units.push_back(unit);
    }
  }
  Factor factor{term.text, join(units, " and "), sizes[0]};
  if (term.kind == AxisTerm::Kind::inner) {
    factor.size = sizes[1];
  } else if (term.kind == AxisTerm::Kind::outer) {
    factor.size = sizes[0] && sizes[1] > 0 ? *sizes[0] / *sizes[1] : Size();
    factor.unit = "runs";
  } else {
    for (std::size_t part = 1; part < sizes.size(); ++part) {
      factor.size = factor.size && sizes[part] ? checked_add(*factor.size, *sizes[part]) : Size();
    }
  }
  return factor;
}

FactoredShape shape_of(Scope& scope, const Form& form) {
  FactoredShape shape;
  for (const std::vector<AxisTerm>& axis : form.axes) {
    Product& product = shape.emplace_back();
    for (const AxisTerm& term : axis) product.factors.push_back(factor_of(scope, term));
    if (!product.known_part()) {
      throw InputError(axis[0].origin,
                       fmt::format("{} overflows 64 bits", to_string(FactoredShape{product})));
    }
  }
  return shape;
}

std::string dtype_of(Scope& scope, const Tensor& tensor) {
  const Value dtype = tensor.dtype ? scope.evaluate(*tensor.dtype) : Value();
  return dtype.is(Value::Type::text) ? canonical_dtype(dtype.text()) : "";
}

Size bytes_of(Scope& scope, const Tensor& tensor, const FactoredShape& shape) {
  if (tensor.bytes) return whole_number(scope.evaluate(*tensor.bytes));
  const Dtype* dtype = find_dtype(dtype_of(scope, tensor));
  const Size elements = element_count(sizes_of(shape));
  return dtype != nullptr && elements ? dtype->bytes_for(*elements) : Size();
}

}  // namespace kvcontract
