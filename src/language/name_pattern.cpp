#include "language/name_pattern.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "readers/table.h"

namespace kvcontract {

NamePattern::NamePattern(const std::string& text) {
  RE2::Options options(RE2::Latin1);
  options.set_log_errors(false);
  pattern_ = std::make_shared<const RE2>(text, options);
}

std::optional<NamePattern> NamePattern::compiled(const std::string& text) {
  const NamePattern pattern(text);
  return pattern.pattern_->ok() ? std::optional(pattern) : std::nullopt;
}

NamePattern NamePattern::required(const std::string& text, const Value& place,
                                  const std::string& replacement) {
  NamePattern pattern(text);
  std::string error = pattern.pattern_->error();
  if (!pattern.pattern_->ok() || !pattern.pattern_->CheckRewriteString(replacement, &error))
    refuse_at(place, fmt::format("`{}` cannot be used as an RE2 pattern: {}", text, error));
  return pattern;
}

bool NamePattern::is_found_in(std::string_view name) const {
  return RE2::PartialMatch({name.data(), name.size()}, *pattern_);
}

bool NamePattern::matches_whole(std::string_view name) const {
  return RE2::FullMatch({name.data(), name.size()}, *pattern_);
}

bool NamePattern::rewrite(std::string& name, const std::string& replacement) const {
  return is_found_in(name) && RE2::Replace(&name, *pattern_, replacement);
}

}  // namespace kvcontract
