#include "resolve/expectations.h"

#include <algorithm>

#include "core/lists.h"
#include "language/shapes.h"

namespace kvcontract {
namespace {

void add_all(std::vector<std::int64_t>& to, const std::vector<std::int64_t>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

void sort_unique(std::vector<std::int64_t>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

void add_tensor(RuntimeScope& runtime, const Tensor& tensor, std::vector<ExpectedTensor>& all) {
  ByName<std::size_t> positions;  // by shape and dtype
  runtime.for_each_case([&] {
    const auto forms = possible_forms(runtime, tensor.forms);
    if (forms.empty() || truth_of(runtime.get("holds_layer")) == false) return;
    ExpectedTensor expected{.name = tensor.name,
                            .shape = shape_of(runtime, *forms.back()),
                            .dtype = dtype_of(runtime, tensor)};
    expected.bytes = bytes_of(runtime, tensor, expected.shape);
    const auto [position, added] =
        positions.emplace(to_string(expected.shape) + expected.dtype, all.size());
    if (added) all.push_back(expected);
    add_all(all[position->second].layers, covered_indices(runtime, "layer"));
    add_all(all[position->second].ranks, covered_indices(runtime, "rank"));
  });
}

}  // namespace

std::vector<std::int64_t> covered_indices(Scope& scope, std::string_view index) {
  const Value* own = scope.evaluation().current_index(index);
  const Value range = own != nullptr ? Value::List{*own} : scope.range_of(index);
  std::vector<std::int64_t> values;
  for (const Value& value : range.is(Value::Type::list) ? range.list() : Value::List()) {
    if (value.is(Value::Type::integer)) values.push_back(value.integer());
  }
  return values;
}

std::vector<ExpectedTensor> expected_tensors(RuntimeScope& runtime) {
  std::vector<ExpectedTensor> all;
  for (const Tensor& tensor : runtime.contract().tensors) add_tensor(runtime, tensor, all);
  for (ExpectedTensor& tensor : all) {
    sort_unique(tensor.layers);
    sort_unique(tensor.ranks);
  }
  return all;
}

std::optional<Model> stated_model(RuntimeScope& runtime) {
  const Size layer_count = whole_number(runtime.get("block_count"));
  if (!layer_count) return std::nullopt;
  const std::vector<std::int64_t> storing = covered_indices(runtime, "layer");
  if (storing.empty()) return std::nullopt;
  Model model;
  for (std::int64_t layer = 0; layer < *layer_count; ++layer) {
    const bool stores = contains(storing, layer);
    const Evaluation::Bound bound(runtime.evaluation(), "layer", stores ? layer : storing[0]);
    const auto count = [&](const char* name) { return whole_number(runtime.get(name)); };
    const bool is_latent = truth_of(runtime.get("latent")) == true;
    const Size heads = is_latent ? 1 : count("attention_head_count_kv");
    const Size key_length = count(is_latent ? "latent_width" : "key_length");
    const Size value_length = is_latent ? 0 : count("value_length");
    if (!heads || !key_length || !value_length) return std::nullopt;
    const Size window = count("sliding_window");
    const TokenStore cache{*heads, *key_length, *value_length,
                           window ? Mask::window(*window) : Mask::causal()};
    const Layer storing_layer{window ? LayerKind::sliding : LayerKind::full, {cache}};
    model.add_layer(stores ? storing_layer : Layer(),
                    [&](std::string_view name) { return runtime.get(name); });
  }
  return model;
}

}  // namespace kvcontract
