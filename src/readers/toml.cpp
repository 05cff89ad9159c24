// The one place that includes toml++, which is slow to compile.
#include "readers/toml.h"

#include <fmt/core.h>

#include <algorithm>

#define TOML_ENABLE_FORMATTERS 0
#define TOML_MAX_NESTED_VALUES 32
// toml++ asserts on some malformed texts, such as `[.a]`, that it would go on to report as errors.
// This is its setting for that. Under NDEBUG it would ignore the setting and assume the conditions.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include "core/error.h"
#include "core/text.h"
#include "core/utf8.h"
#include "readers/limits.h"
#include "readers/table.h"
#include "readers/toml_unicode.h"
#include "readers/utf16.h"

namespace kvcontract {
namespace {

constexpr std::int64_t toml_format = 1;

class TomlConverter {
 public:
  TomlConverter(std::string_view text, const TomlUnicode& unicode, std::string file)
      : unicode_(unicode), file_(std::move(file)) {
    for (std::string_view line : split(text, '\n')) {
      if (line.ends_with('\r')) line.remove_suffix(1);
      lines_.push_back(std::make_shared<const std::string>(line));
      ascii_lines_.push_back(is_ascii(line));
      if (line.size() > limits::toml_line_bytes) {
        throw InputError({.file = file_, .span = TextSpan{lines_.back(), std::ssize(lines_), 0, 1}},
                         fmt::format("this line is longer than {} bytes", limits::toml_line_bytes));
      }
    }
  }

  Origin origin(const toml::source_region& region, std::string key) const {
    const std::size_t line = std::clamp<std::size_t>(region.begin.line, 1, lines_.size());
    const std::string& text = *lines_[line - 1];
    const std::size_t first = byte_of(line, region.begin.column);
    const std::size_t end =
        region.end.line == line ? byte_of(line, region.end.column) : text.size();
    return {.file = file_,
            .key = std::move(key),
            .span = TextSpan{lines_[line - 1], static_cast<std::int64_t>(line), first,
                             std::max(end, first + 1) - first}};
  }

  Value convert(const toml::node& node, const std::string& key) const {
    return contents(node, key).from(origin(node.source(), key));
  }

 private:
  std::size_t byte_of(std::size_t line_number, std::size_t column) const {
    const std::string& line = *lines_[line_number - 1];
    if (ascii_lines_[line_number - 1])
      return std::min(std::max<std::size_t>(column, 1) - 1, line.size());
    for (std::size_t byte = 0, seen = 0; byte < line.size(); ++byte) {
      if (!continues_code_point(line[byte]) && ++seen >= column) return byte;
    }
    return line.size();
  }

  Value contents(const toml::node& node, const std::string& key) const {
    if (const auto* text = node.as_string()) return unicode_.restored(text->get());
    if (const auto* integer = node.as_integer()) return integer->get();
    if (const auto* real = node.as_floating_point()) return real->get();
    if (const auto* boolean = node.as_boolean()) return boolean->get();
    if (const auto* array = node.as_array()) {
      Value::List items;
      for (const toml::node& item : *array) items.push_back(convert(item, key));
      return items;
    }
    if (!node.is_table()) throw InputError(origin(node.source(), key), "put this date in quotes");
    if (std::count(key.begin(), key.end(), '.') > TOML_MAX_NESTED_VALUES) {
      throw InputError(origin(node.source(), ""), "this table is nested too deeply");
    }
    Value::Map members;
    for (const auto& [name, member] : *node.as_table()) {
      const std::string own = unicode_.restored(name.str());
      members.emplace(own, convert(member, key.empty() ? own : fmt::format("{}.{}", key, own)));
    }
    return members;
  }

  const TomlUnicode& unicode_;
  std::string file_;
  std::vector<std::shared_ptr<const std::string>> lines_;
  std::vector<bool> ascii_lines_;
};

}  // namespace

std::string read_toml_text(const std::string& path) {
  const Input input = Input::open(path);
  const auto text_of = [](const Input& file) { return file.read_up_to(0, limits::toml_bytes + 1); };
  return is_utf16(input.read_up_to(0, 2)) ? text_of(utf16_to_utf8(input)) : text_of(input);
}

Value parse_toml(std::string_view text, const std::string& file) {
  if (text.size() > limits::toml_bytes) {
    throw InputError({.file = file}, fmt::format("is longer than {} bytes", limits::toml_bytes));
  }
  text = without_byte_order_mark(text);
  const TomlUnicode unicode(text, file);
  const TomlConverter converter(text, unicode, file);
  Value root;
  try {
    root = converter.convert(toml::parse(unicode.safe_text()), "");
  } catch (const toml::parse_error& error) {
    throw InputError(
        converter.origin(error.source(), ""),
        fmt::format("not valid TOML: {}", unicode.restored_message(error.description())));
  }
  if (!root["format"].is_known()) {
    throw InputError({.file = file}, fmt::format("must start with `format = {}`", toml_format));
  }
  if (root["format"] != toml_format) {
    refuse_at(root["format"], fmt::format("this is format {}, and this kvcontract reads format {}",
                                          root["format"].literal(), toml_format));
  }
  return root;
}

}  // namespace kvcontract
