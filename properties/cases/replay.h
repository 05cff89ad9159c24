// A case as one word, which is safe in a shell and can be kept in a file:
//
//   case-v1,attention_head_count=2,num_blocks=2,seq_lens=2,query_lens=1
//
// Fields at their defaults are left out. The version covers how inputs follow from a case too.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/origin.h"
#include "core/value.h"
#include "properties/cases/case.h"

namespace kvcontract {

inline constexpr std::string_view replay_prefix = "case-v";

std::string replay_text(const Case& test);

// Throws InputError, at `origin`, unless the text is a well-formed case of this version.
Case parse_replay(std::string_view text, const Origin& origin);

// A replay file holds a case on each line, to be run in order. Blank lines and `#` comments are
// skipped. Throws InputError unless there is at least one case, and nothing else.
std::vector<Case> parse_replay_file(std::string_view text, const std::string& path);

// For a report: the sizes, the sequences, a short block table and whatever else is not the default.
Value describe(const Case& test);

}  // namespace kvcontract
