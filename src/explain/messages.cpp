#include "explain/messages.h"

#include <re2/re2.h>

#include "language/built_in.h"

namespace kvcontract {
namespace {

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
}

// Terminals wrap lines and pastes lose spaces, so a plain space stands for any white space or none.
std::string with_loose_spaces(const std::string& text) {
  static const RE2 token(R"(^(?:\\.|\[(?:\\.|[^\]])*\]| [*+?]|.))");
  std::string loose;
  for (re2::StringPiece rest(text), part;
       token.Match(rest, 0, rest.size(), RE2::ANCHOR_START, &part, 1);
       rest.remove_prefix(part.size())) {
    loose += part == " " ? std::string_view(R"(\s*)") : std::string_view(part.data(), part.size());
  }
  return loose;
}

std::string expanded_pattern(const std::string& text, const Table& parts) {
  std::string pattern = with_loose_spaces(text);
  for (const auto& [name, part] : parts.members("parts")) {
    replace_all(pattern, "P<" + name + '>', "P{" + name + '}');  // a group, and no part
    replace_all(pattern, '<' + name + '>', "(?:" + part.text() + ')');
    replace_all(pattern, "P{" + name + '}', "P<" + name + '>');
  }
  return pattern;
}

MessagePattern read_message(const std::string& id, const Table& table, const Table& root) {
  table.allow(
      {"text", "kind", "sides", "data", "is_guess", "is_last_resort", "needs_cause", "values"});
  const int kind = table.choice("kind", {"equal", "broadcast", "reshape", "product", "channels",
                                         "rotary", "parts", "index", "limit", "division"});
  Message message{
      .id = id,
      .kind = static_cast<Message::Kind>(kind),
      .sides = table.texts("sides"),
      .data = static_cast<Message::Side>(table.choice("data", {"neither", "left", "right"})),
      .is_guess = table.flag("is_guess"),
      .needs_cause = table.flag("needs_cause")};
  for (const Value& value : table.items("values", Value::Type::text))
    message.values.push_back(parse_expression(value));
  if (message.kind == Message::Kind::reshape) {
    message.sides = {"the new shape", "the tensor"};
    message.data = Message::Side::right;
  }
  if (message.sides.empty()) message.sides = {"the first", "the second"};
  return {message, expanded_pattern(table.text("text"), root), table.flag("is_last_resort")};
}

}  // namespace

const LogCatalogue& log_catalogue() {
  static const LogCatalogue known = [] {
    const Table root = built_in_table("contracts/logs/messages.toml");
    LogCatalogue read{.new_model = root.text("new_model")};
    for (const auto& [id, value] : root.members("messages"))
      read.messages.push_back(read_message(id, Table(value), root));
    for (const auto& [quantity, ignored] : root.members("facts")) {
      for (const std::string& pattern : Table(root["facts"]).texts(quantity))
        read.facts.push_back({quantity, pattern});
    }
    return read;
  }();
  return known;
}

std::string pattern_of_text(std::string_view text) {
  std::string plain(text);
  std::erase(plain, '`');
  std::string pattern = RE2::QuoteMeta(plain);
  static const RE2 spaces(R"((\\[ \n])+)");
  RE2::GlobalReplace(&pattern, spaces, R"(\\s+)");
  return pattern;
}

}  // namespace kvcontract
