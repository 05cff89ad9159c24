#include "readers/safetensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <unordered_set>

#include "core/dtype.h"
#include "core/error.h"
#include "readers/cursor.h"
#include "readers/json.h"
#include "readers/limits.h"

namespace kvcontract {
namespace {

bool is_list_of_sizes(const Value& list) {
  return list.is(Value::Type::list) &&
         std::all_of(list.list().begin(), list.list().end(), [](const Value& size) {
           return size.is(Value::Type::integer) && size.integer() >= 0;
         });
}

// Where the entry's data ends, from the end of the header.
std::uint64_t checked_data_end(const Value& entry, const Weight& weight) {
  const Value& offsets = entry["data_offsets"];
  if (!is_list_of_sizes(offsets) || offsets.list().size() != 2 ||
      offsets.list()[0].integer() > offsets.list()[1].integer()) {
    throw InputError(weight.origin, fmt::format("`{}` has no valid `data_offsets`", weight.name));
  }
  const std::int64_t end = offsets.list()[1].integer();
  const std::int64_t stored_bytes = end - offsets.list()[0].integer();
  const Dtype* dtype = find_dtype(weight.dtype);
  const std::int64_t values = *element_count(weight.shape);
  // Values of 4 or 6 bits must fill whole bytes.
  if (dtype != nullptr &&
      (values % dtype->block_values != 0 || dtype->bytes_for(values) != stored_bytes)) {
    throw InputError(weight.origin,
                     fmt::format("`{}` is {} of {}, which is not the {} bytes that it is given",
                                 weight.name, to_string(weight.shape), weight.dtype, stored_bytes));
  }
  return end;
}

}  // namespace

Weight described_weight(const Value& description, const Origin& origin) {
  Weight weight{.name = origin.key, .origin = origin};
  const Value& sizes = description["shape"];
  const bool listed = is_list_of_sizes(sizes) && sizes.list().size() <= limits::weight_axes;
  if (listed) {
    for (const Value& size : sizes.list()) weight.shape.emplace_back(size.integer());
  }
  if (!listed || !element_count(weight.shape)) {
    throw InputError(origin, fmt::format("`{}` has no valid `shape`", weight.name));
  }
  const Value& dtype = description["dtype"];
  if (!dtype.is(Value::Type::text)) {
    throw InputError(origin, fmt::format("`{}` has no valid `dtype`", weight.name));
  }
  weight.dtype = canonical_dtype(dtype.text());
  return weight;
}

Document read_safetensors(const Input& input) {
  Document document{.path = input.name(), .format = "safetensors", .keys = Value::Map{}};
  std::unordered_set<std::string> names;
  std::uint64_t data_bytes = 0;
  const auto take = [&](const Value& entry) {
    const Origin& origin = *entry.origin();
    if (!names.insert(origin.key).second) {
      throw InputError(origin, fmt::format("`{}` is listed twice", origin.key));
    }
    if (origin.key == "__metadata__") return;
    if (document.weights.size() == limits::weights) {
      throw InputError(origin, fmt::format("tensors pass the limit of {}", limits::weights));
    }
    document.weights.push_back(described_weight(entry, origin));
    data_bytes = std::max(data_bytes, checked_data_end(entry, document.weights.back()));
  };

  Cursor cursor(input);
  const auto header_bytes = cursor.number<std::uint64_t>("the header's length");
  const JsonOptions options{.byte_offset = cursor.offset(), .take = take};
  const Value header = parse_json(cursor.text(header_bytes, limits::json_bytes, "the header"),
                                  input.name(), options);
  if (!header.is(Value::Type::map)) cursor.fail(*options.byte_offset, "the header is not a map");
  input.note_if_cut(cursor.offset() + data_bytes, document);
  return document;
}

void ShardIndex::add(const Value& shard) {
  if (!shard.is(Value::Type::text) || !shard.text().ends_with(".safetensors")) return;
  if (!names_.insert(shard.text()).second) return;
  const auto relative = std::filesystem::path(shard.text()).lexically_normal();
  if (relative.is_absolute() || *relative.begin() == "..") {
    throw InputError(*shard.origin(),
                     fmt::format("the shard `{}` lies outside the index's folder", shard.text()));
  }
  if (shards_.size() == limits::parts) {
    throw InputError(*shard.origin(), fmt::format("shards pass the limit of {}", limits::parts));
  }
  shards_.push_back(shard);
}

}  // namespace kvcontract
