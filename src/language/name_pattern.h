// An RE2 pattern for the names of tensors and modules.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/value.h"

namespace re2 {
class RE2;
}

namespace kvcontract {

class NamePattern {
 public:
  // Empty if the text is no pattern.
  static std::optional<NamePattern> compiled(const std::string& text);
  // Throws InputError at `place` if it is none, or `replacement` names a group that it lacks.
  static NamePattern required(const std::string& text, const Value& place,
                              const std::string& replacement = "");

  bool is_found_in(std::string_view name) const;
  bool matches_whole(std::string_view name) const;
  // Replaces the first match, and returns whether there was one.
  bool rewrite(std::string& name, const std::string& replacement) const;

 private:
  explicit NamePattern(const std::string& text);

  std::shared_ptr<const re2::RE2> pattern_;
};

}  // namespace kvcontract
