// The steps of a sequence of operations, for a replay and for a reader.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "properties/cases/case.h"

namespace kvcontract {

// "allocate:0", "append:all:3", "fork:0:1", "resize:2", "read".
std::string step_word(const CacheStep& step);
std::vector<std::string> step_words(const std::vector<CacheStep>& steps);

// Such words with `+` between them. Empty if one is no step.
std::optional<std::vector<CacheStep>> parse_steps(std::string_view text);

// "append 3 tokens to every sequence".
std::string step_phrase(const CacheStep& step);

}  // namespace kvcontract
