#include "language/overrides.h"

namespace kvcontract {
namespace {

Value with_member(const Value& table, const std::string& key, const Value& member) {
  Value::Map members = table.map();
  members[key] = member;
  return Value(std::move(members)).from(table);
}

}  // namespace

Value overridden(const Value& base, const Value& over) {
  Value table = merged(base, over);
  if (!over["rules"].is(Value::Type::map)) return table;
  Value::Map rules = table["rules"].map();
  for (const auto& [id, own] : over["rules"].map()) {
    if (!base["rules"][id]["fails"].is_known() || !own.is(Value::Type::map)) continue;
    const bool changes_condition =
        own["when"].is_known() || own["require"].is_known() || own["any_of"].is_known();
    for (const char* key : {"fails", "passes"}) {
      if (own[key].is_known()) {
        rules[id] = with_member(rules[id], key, own[key]);
      } else if (changes_condition) {
        rules[id] = with_member(rules[id], key, Value(false).from(own));
      }
    }
  }
  return with_member(table, "rules", Value(std::move(rules)).from(table["rules"]));
}

}  // namespace kvcontract
