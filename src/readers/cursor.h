#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "readers/input.h"

namespace kvcontract {

// Walks a binary header through a small buffer. Every length is compared with the bytes left
// before anything is allocated. `what` names the field in the error: "the length of a key".
class Cursor {
 public:
  explicit Cursor(const Input& input) : input_(input) {}

  std::uint64_t offset() const { return offset_; }
  std::uint64_t bytes_left() const { return input_.size() - offset_; }
  void set_byte_order(std::endian order) { order_ = order; }

  template <class Number>
  Number number(std::string_view what) {
    std::array<char, sizeof(Number)> bytes{};
    if (offset_ < buffer_offset_ || offset_ + bytes.size() > buffer_end_) fill(bytes.size(), what);
    std::memcpy(bytes.data(), buffer_.data() + (offset_ - buffer_offset_), bytes.size());
    offset_ += bytes.size();
    if (order_ != std::endian::native) std::reverse(bytes.begin(), bytes.end());
    return std::bit_cast<Number>(bytes);
  }

  void skip(std::uint64_t byte_count, std::string_view what) {
    if (byte_count > bytes_left()) cut_short(byte_count, what);
    offset_ += byte_count;
  }

  // Skips up to `most` strings that each follow a 64-bit length, as far as they lie in the buffer,
  // and returns how many. A vocabulary has hundreds of thousands.
  std::uint64_t skip_buffered_strings(std::uint64_t most);

  std::string text(std::uint64_t byte_count, std::uint64_t most_bytes, std::string_view what);
  void seek(std::uint64_t offset, std::string_view what);

  // Reads a count of things that each take at least `least_bytes` of the file.
  std::uint64_t count(std::uint64_t least_bytes, std::uint64_t most, std::string_view things);

  [[noreturn]] void fail(std::uint64_t offset, const std::string& cause) const;

 private:
  void fill(std::uint64_t byte_count, std::string_view what);
  [[noreturn]] void cut_short(std::uint64_t byte_count, std::string_view what) const;

  const Input& input_;
  std::endian order_ = std::endian::little;
  std::uint64_t offset_ = 0;
  std::vector<char> buffer_;
  std::uint64_t buffer_offset_ = 0;
  std::uint64_t buffer_end_ = 0;
};

}  // namespace kvcontract
