#include "readers/cursor.h"

#include <fmt/core.h>

#include "core/error.h"

namespace kvcontract {

std::string Cursor::text(std::uint64_t byte_count, std::uint64_t most_bytes,
                         std::string_view what) {
  if (byte_count > bytes_left()) cut_short(byte_count, what);
  if (byte_count > most_bytes) {
    fail(offset_, fmt::format("{} has {} bytes; the limit is {}", what, byte_count, most_bytes));
  }
  if (byte_count == 0) return {};
  if (offset_ < buffer_offset_ || offset_ + byte_count > buffer_end_) fill(byte_count, what);
  std::string text(buffer_.data() + (offset_ - buffer_offset_), byte_count);
  offset_ += byte_count;
  return text;
}

std::uint64_t Cursor::skip_buffered_strings(std::uint64_t most) {
  if (order_ != std::endian::native || offset_ < buffer_offset_ || offset_ > buffer_end_) return 0;
  const char* at = buffer_.data() + (offset_ - buffer_offset_);
  std::uint64_t left = buffer_end_ - offset_;
  std::uint64_t count = 0;
  for (std::uint64_t length = 0; count < most && left >= sizeof length; ++count) {
    std::memcpy(&length, at, sizeof length);
    if (length > left - sizeof length) break;
    at += sizeof length + length;
    left -= sizeof length + length;
  }
  offset_ = buffer_end_ - left;
  return count;
}

void Cursor::seek(std::uint64_t offset, std::string_view what) {
  if (offset > input_.size()) {
    fail(input_.size(),
         fmt::format("the file ends here, but {} is at byte {}; was the download cut short?", what,
                     offset));
  }
  offset_ = offset;
}

std::uint64_t Cursor::count(std::uint64_t least_bytes, std::uint64_t most,
                            std::string_view things) {
  const std::uint64_t start = offset_;
  const auto count = number<std::uint64_t>("a count");
  if (count > most) {
    fail(start, fmt::format("the file claims {} {}; the limit is {}", count, things, most));
  }
  if (count > bytes_left() / least_bytes) {
    fail(start, fmt::format("the file claims {} {}, but only {} bytes remain; was the download "
                            "cut short?",
                            count, things, bytes_left()));
  }
  return count;
}

void Cursor::fail(std::uint64_t offset, const std::string& cause) const {
  throw InputError(input_.at(offset), cause);
}

void Cursor::fill(std::uint64_t byte_count, std::string_view what) {
  constexpr std::uint64_t usual_bytes = 1 << 16;
  if (byte_count > bytes_left()) cut_short(byte_count, what);
  buffer_.resize(std::min(std::max(byte_count, usual_bytes), bytes_left()));
  input_.read(offset_, buffer_);
  buffer_offset_ = offset_;
  buffer_end_ = offset_ + buffer_.size();
}

void Cursor::cut_short(std::uint64_t byte_count, std::string_view what) const {
  fail(offset_, fmt::format("{} needs {} bytes, but {} remain; was the download cut short?", what,
                            byte_count, bytes_left()));
}

}  // namespace kvcontract
