#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "readers/input.h"

namespace kvcontract {

// Walks a text file of any size a line at a time, in bounded memory. A line of more than a
// mebibyte, such as an embedded constant, loses its middle.
class Lines {
 public:
  explicit Lines(const Input& input) : input_(input) {}

  // Moves to the next line, or returns false at the end.
  bool next();
  std::string_view text() const { return line_; }

  // The place of `part`, which must be a view into text().
  Origin origin(std::string_view part);

 private:
  const Input& input_;
  std::uint64_t next_offset_ = 0;  // of the first byte not yet in chunk_
  std::string chunk_;
  std::size_t position_ = 0;  // in chunk_
  std::string line_;
  std::int64_t number_ = 0;
  std::shared_ptr<const std::string> shared_line_;
};

}  // namespace kvcontract
