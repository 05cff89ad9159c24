// Past these a file is refused. Each is far above the largest real file; docs/limits.md lists them.
#pragma once

#include <cstdint>

namespace kvcontract::limits {

constexpr std::uint64_t mebibyte = 1 << 20;

constexpr std::uint64_t json_bytes = 128 * mebibyte;
constexpr std::uint64_t binary_header_bytes = 256 * mebibyte;
constexpr std::uint64_t name_bytes = 4096;
constexpr std::uint64_t nesting = 64;
constexpr std::uint64_t keys = 1 << 16;    // in a GGUF file
constexpr std::uint64_t values = 1 << 19;  // kept from one file
constexpr std::uint64_t weights = 1 << 19;
constexpr std::uint64_t weight_axes = 16;
constexpr std::uint64_t functions = 4096;
constexpr std::uint64_t operands = 4096;  // of one function
constexpr std::uint64_t parts = 1 << 14;

// Of a longer list or map, such as a vocabulary, only the length is kept.
constexpr std::uint64_t kept_members = 8192;

}  // namespace kvcontract::limits
