#include "readers/irpa.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/error.h"
#include "readers/cursor.h"
#include "readers/dotted_keys.h"
#include "readers/json.h"
#include "readers/limits.h"
#include "readers/safetensors.h"

namespace kvcontract {
namespace {

constexpr std::uint64_t irpa_header_bytes = 88;
constexpr std::uint64_t least_entry_bytes = 60;
constexpr std::uint64_t entry_alignment = 16;
constexpr std::uint32_t skipped_entry = 0;
constexpr std::uint32_t data_entry = 2;
constexpr std::string_view tensor_metadata_prefix = "PYTORCH:";

struct ByteRange {
  std::uint64_t offset = 0;  // from the start of the file
  std::uint64_t length = 0;

  std::uint64_t end() const { return offset + length; }
};

class IrpaReader {
 public:
  explicit IrpaReader(const Input& input) : input_(input), table_(input), strings_(input) {}

  Document read() {
    document_ = {.path = input_.name(), .format = "irpa", .keys = Value::Map{}};
    // Archives can be appended to one another. Each header points forward, so the walk ends.
    for (std::uint64_t header = 0, step = 0; (step = read_archive(header)) != 0;) header += step;
    input_.note_if_cut(data_end_, document_);
    return std::move(document_);
  }

 private:
  // Returns the distance to the next header, or 0.
  std::uint64_t read_archive(std::uint64_t start) {
    table_.seek(start, "a header");
    if (table_.text(4, 4, "a header") != "IRPA") table_.fail(start, "a header should start here");
    const auto major = table_.number<std::uint16_t>("the version");
    if (major != 0) {
      table_.fail(start + 4, fmt::format("this is IRPA version {}; version 0 is known", major));
    }
    table_.skip(2 + 8, "the header");
    const auto step = table_.number<std::uint64_t>("the header");
    if (step != 0 && (step < irpa_header_bytes || step > input_.size())) {
      table_.fail(start + 16, fmt::format("the next header cannot be {} bytes on", step));
    }
    table_.skip(8, "the header");
    const std::uint64_t entry_count = table_.count(least_entry_bytes, entries_left_, "entries");
    entries_left_ -= entry_count;

    const ByteRange archive{start, (std::uint64_t{1} << 62) - start};
    const ByteRange entries = read_range(archive);
    metadata_ = read_range(archive);
    storage_ = read_range(archive);
    std::uint64_t entry = entries.offset;
    for (std::uint64_t index = 0; index < entry_count; ++index) {
      entry += (read_entry(entry) + entry_alignment - 1) / entry_alignment * entry_alignment;
    }
    return step;
  }

  ByteRange read_range(const ByteRange& within) {
    const std::uint64_t place = table_.offset();
    const auto offset = table_.number<std::uint64_t>("an offset");
    const auto length = table_.number<std::uint64_t>("a length");
    if (offset > within.length || length > within.length - offset) {
      table_.fail(place, fmt::format("{} bytes at offset {} do not fit their segment of {} bytes",
                                     length, offset, within.length));
    }
    return {within.offset + offset, length};
  }

  // Entries may overlap, so only a budget keeps the work in proportion to the file.
  std::string text_of(const ByteRange& range, std::uint64_t most_bytes, std::string_view what) {
    strings_.seek(range.offset, what);
    std::string text = strings_.text(range.length, most_bytes, what);
    text_bytes_ += text.size();
    if (text_bytes_ > input_.size()) strings_.fail(range.offset, "the entries overlap");
    if (text_bytes_ > limits::kept_text_bytes) {
      strings_.fail(range.offset, fmt::format("names and descriptions pass the limit of {} bytes",
                                              limits::kept_text_bytes));
    }
    return text;
  }

  // Returns the entry's size.
  std::uint64_t read_entry(std::uint64_t start) {
    table_.seek(start, "an entry");
    const auto size = table_.number<std::uint64_t>("an entry");
    const auto type = table_.number<std::uint32_t>("an entry");
    if (size < least_entry_bytes || size > input_.size()) {
      table_.fail(start, fmt::format("an entry cannot have {} bytes", size));
    }
    if (type == skipped_entry) return size;

    table_.skip(8, "an entry");
    Origin origin = input_.at(start);
    origin.key = text_of(read_range(metadata_), limits::name_bytes, "an entry's name");
    read_tensor_metadata(read_range(metadata_), origin);
    if (type == data_entry) {
      table_.skip(8, "an entry");
      const ByteRange data = read_range(storage_);
      data_end_ = std::max(data_end_, data.end());
      read_dataset_entry(origin.key, data);
    }
    return size;
  }

  void read_tensor_metadata(const ByteRange& range, const Origin& origin) {
    const std::string text = text_of(range, limits::mebibyte, "an entry's metadata");
    if (!text.starts_with(tensor_metadata_prefix)) return;
    const Value tensor = parse_json(text.substr(tensor_metadata_prefix.size()), input_.name(),
                                    {.byte_offset = range.offset + tensor_metadata_prefix.size()});
    document_.weights.push_back(described_weight(tensor, origin));
  }

  // The names start "__SHARK_" or "__AMD_SHARK_", by release.
  void read_dataset_entry(std::string_view name, const ByteRange& data) {
    const bool is_dataset = name.ends_with("_SHARK_DATASET__");
    if (!is_dataset && !name.ends_with("_SHARK_SHARD_RANKS__")) return;
    const Value value =
        parse_json(text_of(data, limits::kept_text_bytes, "the dataset's description"),
                   input_.name(), {.byte_offset = data.offset});
    if (!value.is(is_dataset ? Value::Type::map : Value::Type::list)) {
      table_.fail(data.offset, fmt::format("`{}` holds {}", name, describe(value.type())));
    }
    if (is_dataset) {
      document_.keys = nest_dotted_keys(value.map(), input_.name());
      return;
    }
    const std::filesystem::path path(input_.name());
    for (const Value& rank : value.list()) {
      if (!rank.is(Value::Type::integer)) throw InputError(*rank.origin(), "this is not a rank");
      const Value part = fmt::format("{}.rank{}{}", path.stem().string(), rank.integer(),
                                     path.extension().string());
      document_.other_parts.push_back(part.from(rank));
    }
  }

  const Input& input_;
  Cursor table_;
  Cursor strings_;
  Document document_;
  ByteRange metadata_;
  ByteRange storage_;
  std::uint64_t entries_left_ = limits::weights;
  std::uint64_t text_bytes_ = 0;
  std::uint64_t data_end_ = 0;
};

}  // namespace

Document read_irpa(const Input& input) { return IrpaReader(input).read(); }

}  // namespace kvcontract
