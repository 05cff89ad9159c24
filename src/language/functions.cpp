#include "language/functions.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cmath>
#include <numeric>

#include "core/checked.h"
#include "core/dtype.h"
#include "core/lists.h"
#include "core/text.h"
#include "language/limits.h"
#include "readers/words.h"

namespace kvcontract {
namespace {

using Arguments = std::span<const Value>;
using Type = Value::Type;
using Walks = Function::Walks;

[[noreturn]] void misuse(const Value& value, std::string_view wanted) {
  throw Misuse{value, fmt::format("is {}, but must be {}", describe(value.type()), wanted)};
}

std::int64_t integer_of(const Value& value) {
  const auto whole = whole_number(value);
  if (!whole) misuse(value, "a whole number");
  return *whole;
}

double real_of(const Value& value) {
  if (!value.is_number()) misuse(value, "a number");
  return value.real();
}

const std::string& text_of(const Value& value) {
  if (!value.is(Type::text)) misuse(value, "a string");
  return value.text();
}

const Value::List& list_of(const Value& value) {
  if (!value.is(Type::list)) misuse(value, "a list");
  return value.list();
}

std::int64_t divisor_of(const Value& value) {
  if (integer_of(value) <= 0) {
    throw Misuse{value, fmt::format("is {}, but must be positive to divide by", value.literal())};
  }
  return integer_of(value);
}

std::int64_t fitted(std::optional<std::int64_t> result) {
  if (!result) throw Misuse{{}, "overflows 64 bits"};
  return *result;
}

void require_short(std::int64_t length) {
  if (length > limits::made_items)
    throw Misuse{{}, fmt::format("has more than {} items", limits::made_items)};
}

bool both(Arguments a, Type type) { return a[0].is(type) && a[1].is(type); }

Value add(Arguments a) {
  if (both(a, Type::integer)) return fitted(checked_add(a[0].integer(), a[1].integer()));
  if (both(a, Type::text)) {
    require_short(std::ssize(a[0].text()) + std::ssize(a[1].text()));
    return a[0].text() + a[1].text();
  }
  if (!both(a, Type::list)) return real_of(a[0]) + real_of(a[1]);
  Value::List joined = a[0].list();
  joined.insert(joined.end(), a[1].list().begin(), a[1].list().end());
  require_short(std::ssize(joined));
  return joined;
}

Value subtract(Arguments a) {
  if (both(a, Type::integer)) return fitted(checked_subtract(a[0].integer(), a[1].integer()));
  return real_of(a[0]) - real_of(a[1]);
}

Value multiply(Arguments a) {
  if (both(a, Type::integer)) return fitted(checked_multiply(a[0].integer(), a[1].integer()));
  return real_of(a[0]) * real_of(a[1]);
}

// Division and remainder round down, as Python's do.
std::int64_t floor_divide(std::int64_t count, std::int64_t divisor) {
  return count / divisor - (count % divisor < 0 ? 1 : 0);
}

Value divide(Arguments a) {
  if (both(a, Type::integer)) return floor_divide(a[0].integer(), divisor_of(a[1]));
  return real_of(a[0]) / real_of(a[1]);
}

Value modulo(Arguments a) {
  const std::int64_t rest = integer_of(a[0]) % divisor_of(a[1]);
  return rest < 0 ? rest + divisor_of(a[1]) : rest;
}

std::int64_t divide_up(Arguments a) {
  const std::int64_t count = integer_of(a[0]);
  const std::int64_t divisor = divisor_of(a[1]);
  return floor_divide(count, divisor) + (count % divisor != 0 ? 1 : 0);
}

bool is_less(const Value& a, const Value& b) {
  if (a.is(Type::integer) && b.is(Type::integer)) return a.integer() < b.integer();
  return real_of(a) < real_of(b);
}

bool holds_unknown(const Value& value) {
  if (!value.is(Type::list)) return value.is(Type::unknown);
  return std::any_of(value.list().begin(), value.list().end(), holds_unknown);
}

Value equal(Arguments a) {
  return holds_unknown(a[0]) || holds_unknown(a[1]) ? Value::unknown() : Value(a[0] == a[1]);
}

Value negated(const Value& value) {
  const auto truth = truth_of(value);
  return truth ? Value(!*truth) : Value::unknown();
}

Value is_in(Arguments a) {
  if (a[0].is(Type::unknown) || a[1].is(Type::unknown)) return Value::unknown();
  if (a[1].is_nothing()) return false;
  if (a[1].is(Type::map)) return a[1].map().contains(a[0].plain());
  if (a[1].is(Type::text)) return a[1].text().find(text_of(a[0])) != std::string::npos;
  const Value::List& items = list_of(a[1]);
  if (contains(items, a[0])) return true;
  return holds_unknown(a[1]) ? Value::unknown() : Value(false);
}

Value length(Arguments a) {
  if (a[0].is(Type::unread_list)) return a[0].unread_length();
  if (a[0].is(Type::text)) return std::int64_t{std::ssize(a[0].text())};
  if (a[0].is(Type::map)) return std::int64_t{std::ssize(a[0].map())};
  return std::int64_t{std::ssize(list_of(a[0]))};
}

// Of several arguments, or of one list.
template <bool greatest>
Value extreme(Arguments a) {
  const Arguments items = a.size() == 1 ? Arguments(list_of(a[0])) : a;
  if (items.empty()) return {};
  if (!std::ranges::all_of(items, &Value::has_content)) return Value::unknown();
  return greatest ? *std::max_element(items.begin(), items.end(), is_less)
                  : *std::min_element(items.begin(), items.end(), is_less);
}

Value total(Arguments a) {
  Value sum = 0;
  for (const Value& item : list_of(a[0])) {
    if (!item.has_content()) return Value::unknown();
    const Value pair[] = {sum, item};
    sum = add(pair);
  }
  return sum;
}

// `any` is settled by one true item, and `all` by one false.
template <bool settling>
Value settled_by(Arguments a) {
  bool undecided = false;
  for (const Value& item : list_of(a[0])) {
    if (truth_of(item) == settling) return settling;
    undecided = undecided || !truth_of(item);
  }
  return undecided ? Value::unknown() : Value(!settling);
}

Value range(Arguments a) {
  const std::int64_t first = a.size() == 2 ? integer_of(a[0]) : 0;
  const std::int64_t end = integer_of(a.back());
  require_short(fitted(checked_subtract(end, first)));
  Value::List items;
  for (std::int64_t item = first; item < end; ++item) items.emplace_back(item);
  return items;
}

Value truncated(Arguments a) {
  if (a[0].is(Type::boolean)) return a[0].boolean() ? 1 : 0;
  if (a[0].is(Type::integer)) return a[0];
  const auto whole =
      a[0].is(Type::text) ? parse_integer(a[0].text()) : whole_number(std::trunc(real_of(a[0])));
  return whole ? Value(*whole).from(a[0]) : Value();
}

Value type_name(Arguments a) {
  constexpr const char* names[] = {"absent", "null",   "",     "boolean", "number",
                                   "number", "string", "list", "map",     "list"};
  return a[0].is(Type::unknown) ? a[0] : names[static_cast<int>(a[0].type())];
}

Value member_names(Arguments a) {
  if (!a[0].is(Type::map)) misuse(a[0], "a map");
  Value::List names;
  for (const auto& [name, member] : a[0].map()) names.push_back(Value(name).from(member));
  return names;
}

Value lower_case(Arguments a) { return Value(in_lower_case(text_of(a[0]))).from(a[0]); }

Value split_text(Arguments a) {
  if (text_of(a[1]).size() != 1) misuse(a[1], "one character");
  Value::List parts;
  for (const std::string_view part : split(text_of(a[0]), a[1].text()[0])) {
    parts.push_back(Value(std::string(part)).from(a[0]));
  }
  return parts;
}

Value replace_first(Arguments a) {
  std::string text = text_of(a[0]);
  const std::size_t at = text.find(text_of(a[1]));
  if (at != std::string::npos) text.replace(at, a[1].text().size(), text_of(a[2]));
  require_short(std::ssize(text));
  return Value(text).from(a[0]);
}

Value word_starting(Arguments a) {
  const std::string& start = text_of(a[1]);
  for (const Value& item : list_of(a[0])) {
    const std::string& line = text_of(item);
    for (std::size_t at = 0; (at = line.find(start, at)) != std::string::npos; ++at) {
      if (at > 0 && line[at - 1] != ' ') continue;
      const std::string word = line.substr(at, line.find(' ', at) - at);
      if (word.starts_with(start)) return Value(word).from(item);
    }
  }
  return {};
}

Value listed_items(Arguments a) {
  std::vector<std::string> items;
  for (const Value& item : list_of(a[0])) items.push_back(item.plain());
  return listed(items, a.size() == 2 ? text_of(a[1]) : "and", 16);
}

Value bytes_of(Arguments a) {
  const Dtype* dtype = find_dtype(text_of(a[0]));
  return dtype != nullptr ? fitted(dtype->bytes_for(integer_of(a[1]))) : Value::unknown();
}

Value block_values_of(Arguments a) {
  const Dtype* dtype = find_dtype(text_of(a[0]));
  return dtype != nullptr ? dtype->block_values : Value::unknown();
}

Value tally(Arguments a) {
  std::vector<std::pair<Value, std::int64_t>> counts;
  for (const Value& item : list_of(a[0])) {
    auto same = std::ranges::find(counts, item, &decltype(counts)::value_type::first);
    if (same == counts.end()) same = counts.insert(same, {item, 0});
    ++same->second;
    if (std::ssize(counts) > limits::tallied_values)
      throw Misuse{{}, fmt::format("has more than {} different items", limits::tallied_values)};
  }
  Value::List entries;
  for (const auto& [value, count] : counts)
    entries.emplace_back(Value::Map{{"value", value}, {"count", count}});
  return entries;
}

// Groups of layers take pages from one pool. Empty if a figure is unknown.
std::optional<std::int64_t> pages_for(const Value& groups, std::int64_t tokens) {
  std::int64_t pages = 0;
  for (const Value& group : list_of(groups)) {
    if (!group.is(Type::map) ||
        std::ranges::any_of(group.map(), holds_unknown, &Value::Map::value_type::second))
      return std::nullopt;
    std::int64_t own = group["extra_pages"].has_content() ? integer_of(group["extra_pages"]) : 0;
    if (group["page_tokens"].has_content()) {
      const Value& most = group["most_tokens"];
      const Value kept[] = {most.has_content() ? std::min(tokens, integer_of(most)) : tokens,
                            group["page_tokens"]};
      own = fitted(checked_add(own, divide_up(kept)));
    }
    pages = fitted(checked_add(pages, fitted(checked_multiply(own, integer_of(group["count"])))));
  }
  return pages;
}

Value longest_fit(Arguments a) {
  if (!pages_for(a[0], 1)) return Value::unknown();
  std::int64_t fits = 0;
  for (std::int64_t most = integer_of(a[2]); fits < most;) {
    const std::int64_t middle = most - (most - fits) / 2;
    if (pages_for(a[0], middle) <= integer_of(a[1])) {
      fits = middle;
    } else {
      most = middle - 1;
    }
  }
  return fits;
}

// clang-format off
constexpr Function all_functions[] = {
    {"+", 2, 2, false, add},
    {"-", 2, 2, false, subtract},
    {"*", 2, 2, false, multiply},
    {"/", 2, 2, false, divide},
    {"%", 2, 2, false, modulo},
    {"<", 2, 2, false, [](Arguments a) -> Value { return is_less(a[0], a[1]); }},
    {">", 2, 2, false, [](Arguments a) -> Value { return is_less(a[1], a[0]); }},
    {"<=", 2, 2, false, [](Arguments a) -> Value { return is_less(a[0], a[1]) || a[0] == a[1]; }},
    {">=", 2, 2, false, [](Arguments a) -> Value { return is_less(a[1], a[0]) || a[0] == a[1]; }},
    {"==", 2, 2, true, equal},
    {"!=", 2, 2, true, [](Arguments a) { return negated(equal(a)); }},
    {"in", 2, 2, true, is_in, Walks::all_but_maps},
    {"not", 1, 1, true, [](Arguments a) { return negated(a[0]); }, Walks::none},

    {"has", 1, 1, true, [](Arguments a) { return a[0].is(Type::unknown) ? a[0] : Value(a[0].is_known()); }, Walks::none},
    {"known", 1, 1, true, [](Arguments a) -> Value { return !holds_unknown(a[0]); }},
    {"type", 1, 1, true, type_name, Walks::none},

    {"int", 1, 1, false, truncated},
    {"ceil_div", 2, 2, false, [](Arguments a) -> Value { return divide_up(a); }},
    {"round_up", 2, 2, false, [](Arguments a) -> Value { return fitted(checked_multiply(divide_up(a), divisor_of(a[1]))); }},
    {"gcd", 2, 2, false, [](Arguments a) -> Value { return std::gcd(divisor_of(a[0]), divisor_of(a[1])); }},
    {"is_power_of_two", 1, 1, false, [](Arguments a) -> Value { return integer_of(a[0]) > 0 && std::has_single_bit<std::uint64_t>(integer_of(a[0])); }},
    {"floor_power_of_two", 1, 1, false, [](Arguments a) -> Value { return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(divisor_of(a[0]))); }},
    {"min", 1, 16, false, extreme<false>},
    {"max", 1, 16, false, extreme<true>},

    {"len", 1, 1, false, length, Walks::none},
    {"sum", 1, 1, false, total},
    {"any", 1, 1, false, settled_by<true>},
    {"all", 1, 1, false, settled_by<false>},
    {"first", 1, 1, false, [](Arguments a) { return list_of(a[0]).empty() ? Value() : a[0].list()[0]; }, Walks::none},
    {"range", 1, 2, false, range},
    {"names", 1, 1, false, member_names},
    {"tally", 1, 1, false, tally},

    {"string", 1, 1, false, [](Arguments a) { return Value(a[0].plain()).from(a[0]); }},
    {"lower", 1, 1, false, lower_case},
    {"split", 2, 2, false, split_text},
    {"replace", 3, 3, false, replace_first},
    {"json", 1, 1, false, [](Arguments a) { return json_or_word(text_of(a[0])); }},
    {"listed", 1, 2, false, listed_items},
    {"starts_with", 2, 2, false, [](Arguments a) -> Value { return text_of(a[0]).starts_with(text_of(a[1])); }},
    {"ends_with", 2, 2, false, [](Arguments a) -> Value { return text_of(a[0]).ends_with(text_of(a[1])); }},
    {"word_starting", 2, 2, false, word_starting},

    {"dtype", 1, 1, false, [](Arguments a) { return Value(canonical_dtype(text_of(a[0]))).from(a[0]); }},
    {"bytes", 2, 2, false, bytes_of},
    {"block_values", 1, 1, false, block_values_of},
    {"binary_size", 1, 1, false, [](Arguments a) -> Value { return binary_size(std::max<std::int64_t>(0, integer_of(a[0]))); }},

    {"pages_for", 2, 2, false, [](Arguments a) { const auto pages = pages_for(a[0], integer_of(a[1])); return pages ? Value(*pages) : Value::unknown(); }},
    {"longest_fit", 3, 3, false, longest_fit},
};
// clang-format on

}  // namespace

const Function* find_function(std::string_view name) {
  for (const Function& function : all_functions) {
    if (name.starts_with(function.name[0]) && function.name == name) return &function;
  }
  return nullptr;
}

std::vector<std::string> function_names() {
  std::vector<std::string> names = {"per_layer"};
  for (const Function& function : all_functions) names.emplace_back(function.name);
  return names;
}

}  // namespace kvcontract
