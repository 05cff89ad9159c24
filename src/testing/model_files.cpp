#include "testing/model_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <numeric>

#include "core/dtype.h"

namespace kvcontract {
namespace {

std::uint64_t rounded_up(std::uint64_t size, std::uint64_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

void pad(std::string& bytes, std::uint64_t alignment) {
  bytes.resize(rounded_up(bytes.size(), alignment));
}

std::uint64_t stored_bytes(const TestTensor& tensor) {
  const std::int64_t values =
      std::accumulate(tensor.shape.begin(), tensor.shape.end(), 1L, std::multiplies<>());
  return find_dtype(tensor.dtype)->bytes_for(values).value();
}

std::string json_shape(const TestTensor& tensor) {
  return Value(Value::List(tensor.shape.begin(), tensor.shape.end())).literal();
}

struct GgufWriter {
  enum Type { u32 = 4, f32 = 6, boolean = 7, string = 8, array = 9, i64 = 11 };

  static Type type_of(const Value& value) {
    if (value.is(Value::Type::integer)) {
      return std::in_range<std::uint32_t>(value.integer()) ? u32 : i64;
    }
    if (value.is(Value::Type::real)) return f32;
    if (value.is(Value::Type::boolean)) return boolean;
    return value.is(Value::Type::text) ? string : array;
  }

  void number(std::uint64_t value, std::size_t byte_count = 8) {
    bytes += number_bytes(value, byte_count, byte_order);
  }

  void text(const std::string& value) {
    number(value.size());
    bytes += value;
  }

  void write(const Value& value, Type type) {
    if (type == u32 || type == i64) number(value.integer(), type == u32 ? 4 : 8);
    if (type == f32) number(std::bit_cast<std::uint32_t>(static_cast<float>(value.real())), 4);
    if (type == boolean) number(value.boolean() ? 1 : 0, 1);
    if (type == string) text(value.text());
    if (type != array) return;
    Type item_type = u32;
    for (const Value& item : value.list()) item_type = std::max(item_type, type_of(item));
    number(item_type, 4);
    number(value.list().size());
    for (const Value& item : value.list()) write(item, item_type);
  }

  std::endian byte_order;
  std::string bytes;
};

}  // namespace

std::string number_bytes(std::uint64_t number, std::size_t byte_count, std::endian byte_order) {
  std::string bytes;
  for (; bytes.size() < byte_count; number >>= 8) bytes += static_cast<char>(number);
  if (byte_order == std::endian::big) std::reverse(bytes.begin(), bytes.end());
  return bytes;
}

std::vector<TestTensor> without(std::vector<TestTensor> tensors, const std::string& part) {
  std::erase_if(tensors, [&](const TestTensor& tensor) {
    return tensor.name.find(part) != std::string::npos;
  });
  return tensors;
}

std::vector<TestTensor> with(std::vector<TestTensor> tensors,
                             const std::vector<TestTensor>& others) {
  for (const TestTensor& other : others) {
    std::erase_if(tensors, [&](const TestTensor& tensor) { return tensor.name == other.name; });
    tensors.push_back(other);
  }
  return tensors;
}

ModelFile gguf_file(const GgufKeys& keys, const std::vector<TestTensor>& tensors,
                    std::endian byte_order) {
  constexpr std::uint64_t alignment = 32;
  GgufWriter out{byte_order, "GGUF"};
  out.number(3, 4);
  out.number(tensors.size());
  out.number(keys.size());
  for (const auto& [key, value] : keys) {
    out.text(key);
    out.number(GgufWriter::type_of(value), 4);
    out.write(value, GgufWriter::type_of(value));
  }
  std::uint64_t data_bytes = 0;
  for (const TestTensor& tensor : tensors) {
    out.text(tensor.name);
    out.number(tensor.shape.size(), 4);
    std::for_each(tensor.shape.rbegin(), tensor.shape.rend(), [&](auto size) { out.number(size); });
    out.number(find_dtype(tensor.dtype)->ggml_id, 4);
    data_bytes = rounded_up(data_bytes, alignment);
    out.number(data_bytes);
    data_bytes += stored_bytes(tensor);
  }
  if (!tensors.empty()) pad(out.bytes, alignment);
  return {std::move(out.bytes), data_bytes};
}

ModelFile safetensors_file(const std::vector<TestTensor>& tensors) {
  std::string json = R"({"__metadata__":{"format":"pt"})";
  std::uint64_t data_bytes = 0;
  for (const TestTensor& tensor : tensors) {
    std::string dtype = tensor.dtype;
    for (char& letter : dtype) letter = static_cast<char>(std::toupper(letter));
    const std::uint64_t start = std::exchange(data_bytes, data_bytes + stored_bytes(tensor));
    json += fmt::format(R"(,"{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", tensor.name,
                        dtype, json_shape(tensor), start, data_bytes);
  }
  json += '}';
  return {number_bytes(json.size()) + json, data_bytes};
}

ModelFile irpa_file(const std::vector<std::pair<std::string, std::string>>& texts,
                    const std::vector<TestTensor>& tensors) {
  constexpr std::uint64_t header_bytes = 88;
  constexpr std::uint64_t entries_start = 96;
  constexpr std::uint64_t entry_bytes = 76;
  constexpr std::uint32_t data_entry = 2;
  const auto range = [](std::uint64_t offset, std::uint64_t length) {
    return number_bytes(offset) + number_bytes(length);
  };
  std::string entries;
  std::string metadata;
  std::uint64_t storage_bytes = 0;
  const auto add = [&](const std::string& name, const std::string& about, std::uint64_t length) {
    entries += number_bytes(entry_bytes) + number_bytes(data_entry, 4) + number_bytes(0) +
               range(metadata.size(), name.size()) +
               range(metadata.size() + name.size(), about.size()) + number_bytes(1) +
               range(storage_bytes, length);
    pad(entries, 16);
    metadata += name + about;
    storage_bytes += length;
  };
  std::string stored_texts;
  for (const auto& [name, text] : texts) {
    add(name, "", text.size());
    stored_texts += text;
  }
  for (const TestTensor& tensor : tensors) {
    add(tensor.name,
        fmt::format(R"(PYTORCH:{{"dtype": "{}", "shape": {}}})", tensor.dtype, json_shape(tensor)),
        stored_bytes(tensor));
  }
  const std::uint64_t metadata_start = entries_start + entries.size();
  std::string header = "IRPA" + number_bytes(0, 4) + number_bytes(header_bytes) + range(0, 0) +
                       number_bytes(texts.size() + tensors.size()) +
                       range(entries_start, entries.size()) +
                       range(metadata_start, metadata.size()) +
                       range(metadata_start + metadata.size(), storage_bytes);
  header.resize(entries_start);
  return {header + entries + metadata + stored_texts, storage_bytes - stored_texts.size()};
}

}  // namespace kvcontract
