// The values that a runtime's parser takes for a flag.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/value.h"

namespace re2 {
class RE2;
}

namespace kvcontract {

class FlagType {
 public:
  enum class Kind { text, number, boolean, json };

  struct Reading {
    Value value;              // absent for a word that leaves the flag unset
    bool is_partial = false;  // the parser dropped the end of the word
  };

  FlagType() = default;  // any word
  explicit FlagType(const Value& table);

  Kind kind() const { return kind_; }
  const std::string& about() const { return about_; }  // "a whole number"
  bool ignores_case() const { return ignores_case_; }

  // Empty if the parser refuses the word.
  std::optional<Reading> read(const std::string& word) const;

 private:
  std::optional<std::string> matched_part(const std::string& word) const;
  std::optional<Value> number_in(std::string text) const;

  Value table_;
  Kind kind_ = Kind::text;
  std::string about_;
  bool ignores_case_ = false;
  mutable std::shared_ptr<const re2::RE2> pattern_;  // compiled when it is first needed
};

}  // namespace kvcontract
