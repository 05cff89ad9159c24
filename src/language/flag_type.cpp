#include "language/flag_type.h"

#include <re2/re2.h>

#include <cmath>

#include "core/checked.h"
#include "core/error.h"
#include "core/lists.h"
#include "core/text.h"
#include "readers/json.h"
#include "readers/table.h"
#include "readers/words.h"

namespace kvcontract {

FlagType::FlagType(const Value& table) : table_(table) {
  const Table own(table);
  own.allow({"about", "kind", "pattern", "units", "nulls", "words", "ignores_case", "least", "most",
             "trues", "falses"});
  kind_ = static_cast<Kind>(own.choice("kind", {"text", "number", "boolean", "json"}));
  about_ = own.text("about");
  ignores_case_ = own.flag("ignores_case");
  for (const auto& [unit, size] : own.members("units")) require_type(size, Value::Type::integer);
  for (const char* bound : {"least", "most"}) {
    if (own.has(bound) && !own[bound].is_number()) require_type(own[bound], Value::Type::integer);
  }
}

std::optional<std::string> FlagType::matched_part(const std::string& word) const {
  if (!pattern_) {
    auto compiled = std::make_shared<const RE2>(Table(table_).text("pattern"), RE2::Quiet);
    if (!compiled->ok()) refuse_at(table_["pattern"], "not a valid pattern: " + compiled->error());
    pattern_ = compiled;
  }
  std::vector<re2::StringPiece> groups(1 + pattern_->NumberOfCapturingGroups());
  if (!pattern_->Match(word, 0, word.size(), RE2::ANCHOR_BOTH, groups.data(),
                       static_cast<int>(groups.size())))
    return std::nullopt;
  for (auto group = groups.begin() + 1; group != groups.end(); ++group) {
    if (group->data() != nullptr) return std::string(*group);
  }
  return word;
}

std::optional<Value> FlagType::number_in(std::string text) const {
  std::erase_if(text, [](char c) { return c == '_' || c == ' '; });
  if (text.starts_with('+')) text.erase(0, 1);
  std::size_t unit_size = 0;
  std::int64_t factor = 1;
  for (const auto& [unit, size] : Table(table_).members("units")) {
    if (!text.ends_with(unit) || unit.size() < unit_size) continue;
    unit_size = unit.size();
    factor = size.integer();
  }
  Value number = typed_word(text.substr(0, text.size() - unit_size));
  if (!number.is_number()) return std::nullopt;
  if (unit_size > 0) {
    const double scaled = std::trunc(number.real() * static_cast<double>(factor));
    number = whole_number(scaled) ? Value(*whole_number(scaled)) : Value(scaled);
  }
  const Value& least = table_["least"];
  const Value& most = table_["most"];
  if (least.is_known() && !(number.real() >= least.real())) return std::nullopt;
  if (most.is_known() && !(number.real() <= most.real())) return std::nullopt;
  return number;
}

std::optional<FlagType::Reading> FlagType::read(const std::string& word) const {
  const Table own(table_);
  const auto lists = [&](const char* key) {
    return contains(own.texts(key), word) ||
           (ignores_case_ && contains(own.texts(key), in_lower_case(word)));
  };
  if (lists("nulls")) return Reading{};
  if (lists("words")) return Reading{typed_word(word)};
  if (lists("trues") || lists("falses")) return Reading{lists("trues")};

  const std::optional<std::string> part = own.has("pattern") ? matched_part(word) : word;
  if (kind_ == Kind::json && !(part && own.has("pattern"))) {
    try {
      return Reading{parse_json(word, "")};
    } catch (const InputError&) {
      return std::nullopt;
    }
  }
  if (!part || (kind_ == Kind::boolean && !own.has("pattern"))) return std::nullopt;
  if (kind_ == Kind::boolean) return Reading{!own.has("trues")};
  if (kind_ != Kind::number) return Reading{typed_word(*part)};
  const std::optional<Value> number = number_in(*part);
  if (!number) return std::nullopt;
  return Reading{*number, words_in(*part) != words_in(word)};
}

}  // namespace kvcontract
