// Finds flags that a slip in quoting, or a paste from a web page, has made part of a value.
#pragma once

#include <span>
#include <string>

#include "readers/shell_words.h"
#include "resolve/flag_syntax.h"

namespace kvcontract {

bool starts_with_unicode_dash(std::string_view text);

// Whether a shell would make any number of words of it, as of "$@".
bool expands_to_many(const Word& word);

// What the values of one flag hold that was hardly meant as a value, as a noun for a message; empty
// if nothing. It quotes only a flag's name, as the values may be secrets.
std::string swallowed_by(std::span<const Word> values, const FlagSyntax& syntax);

}  // namespace kvcontract
