#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace kvcontract {

// A run of bytes within one line of a text file.
struct TextSpan {
  std::shared_ptr<const std::string> line_text;  // shared by every span on the line
  std::int64_t line = 0;                         // from 1
  std::size_t first_byte = 0;                    // within line_text
  std::size_t byte_count = 0;

  std::int64_t column() const;  // from 1, in code points
};

inline constexpr std::string_view hub_scheme = "hf://";
inline bool is_hub_path(std::string_view path) { return path.starts_with(hub_scheme); }

// Where a value came from. One of `file`, `flag` and `rule` is set, or for a flag in a file both
// of those.
struct Origin {
  std::string file;
  std::string flag;  // "--set block_size=16"
  std::string rule;  // what defaulted or derived it: "the default of mistral"
  std::string key;   // as the user's file spells it, with dots between levels
  std::optional<TextSpan> span;
  std::optional<std::uint64_t> byte_offset;  // in binary files
  bool is_setting = false;                   // it is a --set

  // "config.json:5:22", "model.gguf, byte 212", or the flag or rule.
  std::string place() const;
  // "config.json:5", or the file alone.
  std::string file_and_line() const;
};

}  // namespace kvcontract
