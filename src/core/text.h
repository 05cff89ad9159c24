// Splitting and joining text, and the wording that every layer's messages share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kvcontract {

// The whole text as a decimal integer.
std::optional<std::int64_t> parse_integer(std::string_view text);

std::string_view trimmed_front(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
// What spaces separate.
std::vector<std::string> words_in(std::string_view text);
std::string join(const std::vector<std::string>& items, std::string_view separator);

std::string in_lower_case(std::string ascii);

// With a backslash before each of the `special` characters.
std::string with_escapes(std::string_view text, std::string_view special);

// As one word of a shell's command line.
std::string single_quoted(std::string_view text);

// "a, b and c"; past `most` items, "a, b and 7 more".
std::string listed(std::vector<std::string> items, std::string_view conjunction = "and",
                   std::size_t most = 6);

// "1 layer", "3 layers".
std::string counted(std::int64_t count, std::string_view noun);

// "0-3, 8, 10-11", for ascending numbers.
std::string ranges(const std::vector<std::int64_t>& numbers);

// "layers 0-3, 8". A long list is cut to its start and end.
std::string numbered(std::string_view noun, const std::vector<std::int64_t>& numbers);

// "512 B", "1.5 GiB".
std::string binary_size(std::int64_t bytes);

// "; did you mean `x`?" when a candidate is within two edits of `name`, else nothing.
std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace kvcontract
