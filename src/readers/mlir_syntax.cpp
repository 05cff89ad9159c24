#include "readers/mlir_syntax.h"

#include <algorithm>
#include <cctype>

#include "core/dtype.h"
#include "core/text.h"
#include "readers/limits.h"

namespace kvcontract::mlir {
namespace {

// Takes sizes, each followed by one of `separators`, off the front of `text`.
std::optional<Shape> take_sizes(std::string_view& text, std::string_view separators) {
  Shape shape;
  while (!text.empty() && (text[0] == '?' || std::isdigit(static_cast<unsigned char>(text[0])))) {
    const std::size_t end = text.find_first_of(separators);
    if (end == std::string_view::npos || shape.size() == limits::weight_axes) return std::nullopt;
    shape.push_back(parse_integer(text.substr(0, end)));
    if (!shape.back() && text.substr(0, end) != "?") return std::nullopt;
    text = trimmed_front(text.substr(end + 1));
  }
  return shape;
}

// The index of the quote that closes the string opened at `open`, or the end of `text`.
std::size_t string_end(std::string_view text, std::size_t open) {
  std::size_t at = open + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at, text.size());
}

}  // namespace

std::optional<TensorType> find_tensor_type(std::string_view text) {
  std::string_view rest = after(text, "tensor<");
  if (rest.empty()) return std::nullopt;
  const std::string_view before = text.substr(0, text.size() - rest.size());
  const bool is_torch = rest[0] == '[';
  if (is_torch) rest.remove_prefix(1);
  const std::optional<Shape> shape = take_sizes(rest, is_torch ? ",]" : "x");
  if (is_torch) rest = trimmed_front(after(rest, ","));
  const std::size_t close = rest.find('>');
  if (!shape || close == std::string_view::npos || rest[0] == '*') return std::nullopt;

  const std::size_t first = before.find_last_of(" (") + 1;
  const std::size_t last = text.size() - rest.size() + close;
  return TensorType{*shape, canonical_dtype(leading_name(rest)),
                    text.substr(first, last + 1 - first)};
}

std::string_view after(std::string_view text, std::string_view marker) {
  const std::size_t at = text.find(marker);
  return text.substr(at == std::string_view::npos ? text.size() : at + marker.size());
}

std::string_view leading_name(std::string_view text) {
  const auto end = std::find_if_not(text.begin(), text.end(), [](unsigned char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || c == '_' ||
           c == '.' || c == '$' || c == '%';
  });
  return text.substr(0, end - text.begin());
}

std::optional<List> split_list(std::string_view text) {
  List list;
  int depth = 0;
  for (std::size_t at = 0, item_start = 0; at < text.size(); ++at) {
    const char c = text[at];
    const bool arrow = c == '>' && at > 0 && text[at - 1] == '-';
    if (c == '"') at = string_end(text, at);
    if (c == '(' || c == '[' || c == '{' || c == '<') ++depth;
    if (c == ')' || c == ']' || c == '}' || (c == '>' && !arrow)) --depth;
    if (depth < 0 || (depth == 0 && c == ',')) {
      const std::string_view item = trimmed_front(text.substr(item_start, at - item_start));
      if (!item.empty()) list.items.push_back(item);
      item_start = at + 1;
    }
    if (depth < 0) {
      list.rest = trimmed_front(text.substr(at + 1));
      return list;
    }
  }
  return std::nullopt;
}

std::int64_t brace_balance(std::string_view line) {
  // Few lines have any, and a search is several times quicker than the walk below.
  if (line.find('{') == std::string_view::npos && line.find('}') == std::string_view::npos)
    return 0;
  std::int64_t balance = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    switch (line[at]) {
      case '{':
        ++balance;
        break;
      case '}':
        --balance;
        break;
      case '"':
        at = string_end(line, at);
        break;
      case '/':
        if (line.substr(at).starts_with("//")) return balance;
        break;
      default:
        break;
    }
  }
  return balance;
}

}  // namespace kvcontract::mlir
