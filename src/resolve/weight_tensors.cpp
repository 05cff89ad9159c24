#include "resolve/weight_tensors.h"

#include <algorithm>

#include "core/text.h"
#include "language/manifest_reader.h"
#include "resolve/checkpoint.h"
#include "resolve/module_list.h"
#include "resolve/wanted_tensors.h"

namespace kvcontract {
namespace {

// Tensors that differ only in the numbers of their names.
struct AlikeTensors {
  std::string name;
  Shape shape;
  std::string dtype;       // empty unless they are stored
  std::int64_t count = 0;  // in one layer
  std::vector<std::int64_t> layers;
  bool is_linear = false;
  bool is_spared = false;

  Value value() const {
    const Size elements = element_count(shape);
    Value::Map members{{"name", name},
                       {"shape", value_of_shape(shape)},
                       {"elements", elements ? Value(*elements) : Value::unknown()},
                       {"count", count},
                       {"layers", Value::null()},
                       {"linear", is_linear},
                       {"spared", is_spared}};
    if (!layers.empty()) members["layers"] = Value::List(layers.begin(), layers.end());
    if (dtype.empty()) return members;
    const Dtype* known = find_dtype(dtype);
    const Size bytes = known != nullptr && elements ? known->bytes_for(*elements) : Size();
    members["dtype"] = dtype;
    members["bytes"] = bytes ? Value(*bytes) : Value::unknown();
    return members;
  }
};

Value value_of(const std::vector<AlikeTensors>& all) {
  Value::List values;
  for (const AlikeTensors& alike : all) values.push_back(alike.value());
  return values;
}

Value stored_tensors(const std::vector<StoredWeights>& files) {
  std::map<std::tuple<std::string, Shape, std::string>, std::map<Size, std::int64_t>> counts;
  for (const StoredWeights& file : files) {
    const auto add = [&](std::string_view name, const Weight& weight, Size layer) {
      ++counts[{without_numbers(name), weight.shape, weight.dtype}][layer];
    };
    if (file.checkpoint) {
      for (const StoredTensor& tensor : file.checkpoint->tensors) {
        if (!tensor.is_passed_over) add(tensor.name, *tensor.weight, tensor.layer);
      }
      continue;
    }
    for (const Weight& weight : file.document->weights) {
      const std::string_view name = weight.name;
      const std::size_t start = file.layer_prefix.size();
      const bool is_in_layer = name.starts_with(file.layer_prefix);
      add(name, weight,
          is_in_layer ? parse_integer(name.substr(start, name.find('.', start) - start)) : Size());
    }
  }
  std::vector<AlikeTensors> all;
  for (const auto& [kind, by_layer] : counts) {
    const auto& [name, shape, dtype] = kind;
    std::map<std::int64_t, std::vector<std::int64_t>> layers_by_count;
    for (const auto& [layer, count] : by_layer) {
      if (layer) layers_by_count[count].push_back(*layer);
      if (!layer) all.push_back({name, shape, dtype, count});
    }
    for (const auto& [count, layers] : layers_by_count)
      all.push_back({name, shape, dtype, count, layers});
  }
  return value_of(all);
}

class NothingStored : public StoredNames {
 public:
  const Value& patterns() const override { return none_; }
  Value names_in(std::int64_t /*layer*/) const override { return none_; }

 private:
  Value none_ = Value::Map();
};

Value manifest_tensors(ManifestScope& scope, const Manifest& manifest, const ModuleList& spared) {
  const auto wanted = wanted_tensors(scope, manifest, OptionalTensors::left_out);
  if (!wanted) return Value::unknown();
  std::vector<AlikeTensors> all;
  for (const WantedTensors& each : *wanted) {
    // The middle layer stands for all, as configs often spare the first and the last.
    const std::string name =
        each.name_in(each.layers.empty() ? 0 : each.layers[each.layers.size() / 2]);
    const std::string_view module = name.ends_with(".weight") ? module_of(name) : name;
    all.push_back({.name = without_numbers(name),
                   .shape = each.shape,
                   .count = each.count,
                   .layers = each.layers,
                   .is_linear = each.tensor->linear,
                   .is_spared = each.shape.size() > 1 && spared.has(module)});
  }
  return value_of(all);
}

}  // namespace

Value weight_tensors(const Library& library, const DeployedModel& model, const Value& settings) {
  const auto is_whole = [](const StoredWeights& file) {
    return file.document->other_parts.empty();
  };
  if (!model.weights.empty() && std::ranges::all_of(model.weights, is_whole))
    return stored_tensors(model.weights);

  // A config that its manifest does not cover, as one with code of its own, still has those sizes.
  const std::string& dialect = dialect_of(library, *model.file.document)->name;
  Manifests& manifests = library.manifests(dialect);
  const Manifest* manifest = manifests.find(model.file.architecture.plain());
  if (manifest == nullptr) return Value::unknown();
  Evaluation evaluation;
  FamilyScope family(evaluation, model.file, settings);
  const NothingStored nothing;
  ManifestScope scope(family, *manifest, manifests.bare_storage(), nothing);
  return manifest_tensors(scope, *manifest, ModuleList(family.get("spared_modules")));
}

}  // namespace kvcontract
