#include "reports/tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "core/quantity.h"
#include "core/text.h"
#include "reports/outline.h"

namespace kvcontract {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string source_of(const Value& value) {
  const Origin* origin = value.origin();
  if (origin == nullptr) return {};
  if (origin->file.empty()) return origin->place();
  const std::string place = origin->file_and_line();
  return origin->key.empty() ? place : fmt::format("{} in {}", origin->key, place);
}

// Layers with equal keys, in the order of the first of each.
template <class Item, class Same>
std::vector<std::vector<std::int64_t>> group_layers(const std::vector<Item>& by_layer, Same same) {
  std::vector<std::vector<std::int64_t>> groups;
  for (std::int64_t layer = 0; layer < std::ssize(by_layer); ++layer) {
    const auto group = std::find_if(groups.begin(), groups.end(), [&](const auto& other) {
      return same(by_layer[other[0]], by_layer[layer]);
    });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(layer);
  }
  return groups;
}

TextTable model_table(const Model& model) {
  Rows rows;
  for (const Quantity& quantity : quantities()) {
    const auto by_layer = model.hparams.find(quantity.name);
    if (by_layer == model.hparams.end()) continue;
    const bool varies = !common_value(by_layer->second);
    std::string name(quantity.name);
    for (const auto& layers : group_layers(by_layer->second, std::equal_to<>())) {
      const Value& value = by_layer->second[layers[0]];
      if (value.is_nothing()) continue;
      rows.push_back({std::exchange(name, ""), value.plain(),
                      varies ? numbered("layer", layers) : "", source_of(value)});
    }
  }
  return {"model", ' ' + model.architecture, {"quantity", "value", "where", "source"}, rows};
}

TextTable layer_table(const Model& model) {
  Rows rows;
  for (const auto& layers : alike_layers(model)) {
    const Layer& layer = model.layers[layers[0]];
    rows.push_back({fmt::format("{} {}", layers.size(), to_string(layer.kind)), storage_text(layer),
                    numbered("layer", layers)});
  }
  return {"layers",
          ", and what each stores per token",
          {"kind", "stores", "where"},
          rows,
          model.has_cache() ? "" : "This model has no KV cache."};
}

TextTable runtime_table(const Report& report) {
  Rows rows;
  for (const auto& [name, value] : report.settings)
    rows.push_back({name, value.plain(), source_of(value)});
  return {"runtime", ' ' + runtime_text(report), {"setting", "value", "source"}, rows};
}

TextTable tensor_table(const Report& report) {
  Rows rows;
  for (const ExpectedTensor& tensor : report.tensors) {
    const auto shares_name = [&](const ExpectedTensor& other) { return other.name == tensor.name; };
    std::vector<std::string> where;
    if (std::count_if(report.tensors.begin(), report.tensors.end(), shares_name) > 1)
      where.push_back(numbered("layer", tensor.layers));
    if (tensor.ranks.size() > 1 ||
        (!tensor.ranks.empty() && report.memory && report.memory->ranks > 1))
      where.push_back(numbered("rank", tensor.ranks));
    rows.push_back({tensor.name, to_string(sizes_of(tensor.shape)), tensor.dtype,
                    to_string(tensor.shape), tensor.bytes ? binary_size(*tensor.bytes) : "",
                    join(where, "; ")});
  }
  return {"tensors", "", {"tensor", "shape", "dtype", "formula", "size", "where"}, rows};
}

TextTable memory_table(const CacheMemory& memory) {
  Rows rows = {
      {"each token", binary_size(memory.bytes_per_token), counted(memory.bytes_per_token, "byte")}};
  if (memory.total_bytes && memory.context_tokens) {
    rows.push_back({fmt::format("{} of {} tokens", counted(memory.batch_size, "sequence"),
                                *memory.context_tokens),
                    binary_size(*memory.total_bytes), counted(*memory.total_bytes, "byte")});
  }
  if (memory.ranks > 1 && memory.largest_rank_bytes) {
    rows.push_back({fmt::format("on the fullest of {} ranks", memory.ranks),
                    binary_size(*memory.largest_rank_bytes),
                    counted(*memory.largest_rank_bytes, "byte")});
  }
  return {"memory", ", with a cache of " + memory.dtype, {"for", "size", "exactly"}, rows};
}

std::string degrees_text(const Report& report) {
  if (!report.tensor_parallel_degrees) return "-";
  std::vector<std::string> degrees;
  for (const std::int64_t degree : *report.tensor_parallel_degrees)
    degrees.push_back(std::to_string(degree));
  if (degrees.size() > 10)
    degrees = {fmt::format("{} ... {}", join({degrees.begin(), degrees.begin() + 8}, " "),
                           degrees.back())};
  return degrees.empty() ? "none" : join(degrees, " ");
}

}  // namespace

std::vector<std::size_t> TextTable::filled_columns() const {
  std::vector<std::size_t> filled;
  for (std::size_t column = 0; column < columns.size(); ++column) {
    const auto fills = [&](const auto& row) { return !row[column].empty(); };
    if (std::any_of(rows.begin(), rows.end(), fills)) filled.push_back(column);
  }
  return filled;
}

std::vector<std::vector<std::int64_t>> alike_layers(const Model& model) {
  const auto same = [](const Layer& a, const Layer& b) {
    return a.kind == b.kind && a.cache == b.cache;
  };
  return group_layers(model.layers, same);
}

std::string storage_text(const Layer& layer) {
  if (!layer.cache)
    return layer.kind == LayerKind::shared ? "reads another layer's cache"
                                           : "stores no K or V per token";
  const LayerCache& cache = *layer.cache;
  const std::string window =
      cache.window ? fmt::format(", for the last {} tokens", *cache.window) : "";
  if (cache.is_latent()) return fmt::format("one latent of {} values{}", cache.key_length, window);
  return fmt::format("{} * ({} + {}) = {} values{}", counted(cache.kv_heads, "KV head"),
                     cache.key_length, cache.value_length, cache.elements_per_token(), window);
}

std::vector<TextTable> needs_tables(const Report& report) {
  std::vector<TextTable> tables;
  if (report.model) tables = {model_table(*report.model), layer_table(*report.model)};
  if (!report.runtime_name.empty()) {
    tables.push_back(runtime_table(report));
    if (!report.tensors.empty()) tables.push_back(tensor_table(report));
  }
  if (report.memory) tables.push_back(memory_table(*report.memory));
  return tables;
}

TextTable matrix_table(const std::vector<Report>& reports) {
  Rows rows;
  for (const Report& report : reports) {
    constexpr const char* answers[] = {"yes", "no", "?"};
    rows.push_back({report.name, report.runtime_version,
                    answers[static_cast<int>(report.verdict())], degrees_text(report),
                    report.memory
                        ? binary_size(report.memory->bytes_per_token) + ' ' + report.memory->dtype
                        : "?",
                    gist_of(report)});
  }
  return {.columns = {"runtime", "release", "fits", "tensor_parallel", "each token", ""},
          .rows = rows,
          .footnote = "Each runtime is at its defaults."};
}

}  // namespace kvcontract
