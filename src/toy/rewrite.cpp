#include "toy/rewrite.h"

#include <fnmatch.h>

#include <algorithm>
#include <limits>
#include <set>

#include "core/error.h"
#include "core/lists.h"
#include "core/text.h"
#include "toy/recipe.h"

namespace kvcontract {
namespace {

constexpr std::int64_t longest_list_by_chance = 4;
constexpr std::size_t most_layer_types = 4;

bool is_tower(const std::string& key) { return contains(recipe().towers, key); }

// As a shell matches: "*_id" stands for every key that ends so.
bool is_named(const std::string& key, const std::string& pattern) {
  return ::fnmatch(pattern.c_str(), key.c_str(), 0) == 0;
}

bool is_among(const std::string& key, const std::vector<std::string>& patterns) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) { return is_named(key, pattern); });
}

// Null if the recipe has nothing for this key.
const Expression* rule_for(const std::string& key, const ByName<Expression>& rules) {
  for (const auto& [name, rule] : rules) {
    if (is_named(key, name)) return &rule;
  }
  return nullptr;
}

bool has_entry_per_layer(const std::string& key, const Value& value, std::int64_t layer_count) {
  const bool is_list = value.is(Value::Type::list);
  if (rule_for(key, recipe().keys) != nullptr) return false;
  if (value.is(Value::Type::text))
    return is_among(key, recipe().layer_strings) && std::ssize(value.text()) == layer_count;
  if (!is_list || std::ssize(value.list()) < layer_count) return false;
  // Layers that predict further tokens may have entries after the last.
  if (is_among(key, recipe().layer_lists)) return true;
  return std::ssize(value.list()) == layer_count && layer_count > longest_list_by_chance;
}

struct Resizer {
  const Value& section;
  const Dialect& dialect;
  const std::vector<Patch>& patches;
  std::int64_t source_layer_count;
  std::int64_t layer_count;

  template <class Entries>
  Entries repeated(const Entries& entries) const {
    Entries kept;
    for (std::int64_t layer = 0; layer < layer_count; ++layer)
      kept.push_back(entries[layer % source_layer_count]);
    kept.insert(kept.end(), entries.begin() + source_layer_count, entries.end());
    return kept;
  }

  Value list(const std::string& key, const Value& value) const {
    Value::List items;
    for (const Value& item : value.list()) items.push_back(any("", item));
    for (const auto& [patched, size] : patches) {
      if (patched.container.origin() == value.origin())
        items[patched.member.integer()] = size.from(patched.origin());
    }
    return has_entry_per_layer(key, value, source_layer_count) ? repeated(items) : items;
  }

  Value map(const std::string& key, const Value& value) const {
    Value::Map members;
    for (const auto& [name, member] : value.map()) {
      const bool is_gone =
          !key.empty() && key == dialect.layer_overrides && parse_integer(name) >= layer_count;
      if (!is_gone && !member.is(Value::Type::unread_list))
        members.emplace(name, is_tower(name) ? member : any(name, member));
    }
    for (const auto& [patched, size] : patches) {
      if (patched.container.origin() == value.origin())
        members[patched.member.text()] = size.from(patched.origin());
    }
    if (value.origin() == section.origin() && value[recipe().file.text("family_key")].is_known()) {
      const Value::Map& added = recipe().file["adds"].map();
      members.insert(added.begin(), added.end());
    }
    return members;
  }

  Value any(const std::string& key, const Value& value) const {
    if (value.is(Value::Type::map)) return map(key, value).from(value);
    if (value.is(Value::Type::list)) return list(key, value).from(value);
    if (has_entry_per_layer(key, value, source_layer_count))
      return Value(repeated(value.text())).from(value);
    if (!value.is(Value::Type::real)) return value;
    // Python's `Infinity` is not JSON.
    constexpr double most = std::numeric_limits<double>::max();
    return Value(std::clamp(value.real(), -most, most)).from(value);
  }
};

struct Fitter {
  const std::vector<Patch>& patches;
  Value::Map names;  // that the recipe's expressions see

  Value fitted(const std::string& key, const Value& section, bool in_tower) {
    const Value& old = section[key];
    if (const Expression* rule = rule_for(key, in_tower ? recipe().tower_keys : recipe().keys)) {
      names["old"] = old;
      names["keys"] = section;
      try {
        return evaluate_with(names, *rule);
      } catch (const InputError&) {
        return {};  // this family means something else by the key
      }
    }
    const auto followed = recipe().followed.find(key);
    if (in_tower || followed == recipe().followed.end()) return {};
    for (const std::string& quantity : followed->second) {
      if (names["source"][quantity] == old) return names[quantity];
    }
    return {};
  }

  Value section(const Value& keys, bool in_tower) {
    Value::Map members = keys.map();
    for (auto& [key, member] : members) {
      const bool is_patched =
          std::any_of(patches.begin(), patches.end(), [&, &name = key](const Patch& patch) {
            return patch.key.container.origin() == keys.origin() && patch.key.member == name;
          });
      if (member.is(Value::Type::map)) {
        member = section(member, in_tower || is_tower(key));
      } else if (!is_patched && !member.is_nothing()) {
        const Value value = fitted(key, keys, in_tower);
        if (value.is_known()) member = value.from(member);
      }
    }
    return Value(std::move(members)).from(keys);
  }
};

}  // namespace

Value resized(const RecognisedModel& model, const Dialect& dialect,
              const std::vector<Patch>& patches, std::int64_t source_layer_count,
              std::int64_t layer_count) {
  return Resizer{model.keys, dialect, patches, source_layer_count, layer_count}.any(
      "", model.document->keys);
}

Value fitted_to(const Value& file, const std::vector<Patch>& patches,
                const Value::Map& source_sizes, const Value::Map& sizes) {
  Fitter fitter{patches, sizes};
  fitter.names["source"] = source_sizes;
  return fitter.section(file, false);
}

std::int64_t layers_showing_every_type(const Value& file, std::int64_t layer_count) {
  std::int64_t needed = 0;
  for (const auto& [key, member] : file.map()) {
    if (!member.is(Value::Type::list) || !has_entry_per_layer(key, member, layer_count)) continue;
    std::set<std::string> seen;
    std::int64_t last_new = 0;
    for (std::int64_t layer = 0; layer < layer_count; ++layer) {
      if (seen.insert(member.list()[layer].literal()).second) last_new = layer;
    }
    if (seen.size() <= most_layer_types) needed = std::max(needed, last_new + 1);
  }
  return needed;
}

}  // namespace kvcontract
