#include "language/includes.h"

#include <fmt/core.h>

#include <algorithm>

#include "language/built_in.h"

namespace kvcontract {
namespace {

const std::string parts_folder = "contracts/runtimes/";

// `all` are what the files state for one key, which must be tables if there are several.
Value joined(const Value::List& all, std::string_view key) {
  if (all.size() == 1 || key == "format") return all.back();
  const Value::Type type = key == "versions" ? Value::Type::list : Value::Type::map;
  if (!std::ranges::all_of(all, [&](const Value& each) { return each.is(type); }))
    refuse_at(all.back(), fmt::format("`{}` is also stated in {}", key, all[0].origin_or().file));
  if (type == Value::Type::list) {
    Value::List items;
    for (const Value& each : all) items.insert(items.end(), each.list().begin(), each.list().end());
    return Value(std::move(items)).from(all.back());
  }
  Value::Map members;
  std::map<std::string_view, Value::List> repeated;
  for (const Value& each : all) {
    each.for_each_member([&](std::string_view name, const Value& member) {
      const auto [earliest, is_new] = members.try_emplace(std::string(name), member);
      if (!is_new) repeated.try_emplace(name, 1, earliest->second).first->second.push_back(member);
    });
  }
  for (const auto& [name, values] : repeated) members.find(name)->second = joined(values, name);
  return Value(std::move(members)).from(all.back());
}

}  // namespace

std::string_view part_text(std::string_view name) {
  const std::string path = parts_folder + std::string(name);
  const auto file = std::ranges::find(built_in_contracts(), path, &EmbeddedFile::path);
  const bool is_part = file != built_in_contracts().end() && name.find('/') != name.npos;
  return is_part ? file->text : std::string_view();
}

Value with_included_parts(const Value& table) {
  if (!table["includes"].is_known()) return table;
  Value::List files;
  for (const Value& name : Table(table).items("includes", Value::Type::text)) {
    if (part_text(name.text()).empty())
      refuse_at(name, fmt::format("there is no built-in part `{}`", name.text()));
    files.push_back(built_in_keys(parts_folder + name.text()));
  }
  files.push_back(table);
  Value::Map whole = joined(files, "").map();
  whole.erase("includes");
  return Value(std::move(whole)).from(table);
}

}  // namespace kvcontract
