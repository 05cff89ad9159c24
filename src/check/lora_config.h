// What an adapter_config.json asks for, as PEFT reads it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "language/name_pattern.h"

namespace kvcontract {

class LoraConfig {
 public:
  // Throws InputError for a key of the wrong type, or a pattern that RE2 cannot read.
  explicit LoraConfig(const Value& config);

  // The first key that asks for a variant which is not described here, or else an absent value.
  static Value unmodelled_key(const Value& config);

  // Each takes a module's whole name. The head is linear, but is no part of "all-linear".
  bool adapts(const std::string& module, bool is_inner_linear) const;
  bool saves_whole(const std::string& module) const;
  const Value& rank_of(const std::string& module) const;

 private:
  // A list names the ends of modules' names, and a string is a pattern for the whole.
  struct Modules {
    Modules(const Value& config, std::string_view key);
    bool has(const std::string& module) const;

    std::vector<std::string> ends;
    std::optional<NamePattern> pattern;
  };

  Modules targets_;
  Modules excluded_;
  bool is_all_linear_;
  std::vector<std::string> saved_;
  Value::List layers_;  // that are adapted; empty for all
  Value rank_;
  std::vector<std::pair<NamePattern, Value>> other_ranks_;
};

}  // namespace kvcontract
