#include "readers/lines.h"

#include <algorithm>

#include "core/utf8.h"
#include "readers/limits.h"

namespace kvcontract {

bool Lines::next() {
  constexpr std::size_t chunk_bytes = 1 << 16;
  constexpr std::size_t kept_tail_bytes = 4096;
  if (position_ >= chunk_.size() && next_offset_ == input_.size()) return false;
  line_.clear();
  shared_line_.reset();
  for (bool ended = false; !ended;) {
    if (position_ >= chunk_.size()) {
      chunk_ = input_.read_up_to(next_offset_, chunk_bytes);
      if (chunk_.empty()) break;
      next_offset_ += chunk_.size();
      position_ = 0;
    }
    const std::size_t end = std::min(chunk_.find('\n', position_), chunk_.size());
    line_.append(chunk_, position_, end - position_);
    ended = end < chunk_.size();
    position_ = end + 1;
    if (line_.size() > limits::mebibyte + kept_tail_bytes) {
      line_.erase(limits::mebibyte, line_.size() - limits::mebibyte - kept_tail_bytes);
    }
  }
  if (++number_ == 1) line_.erase(0, line_.size() - without_byte_order_mark(line_).size());
  if (line_.ends_with('\r')) line_.pop_back();
  return true;
}

Origin Lines::origin(std::string_view part) {
  if (!shared_line_) shared_line_ = std::make_shared<const std::string>(line_);
  const auto first_byte = static_cast<std::size_t>(part.data() - line_.data());
  const std::int64_t line = std::max<std::int64_t>(number_, 1);  // an empty file has none
  return {.file = input_.name(), .span = TextSpan{shared_line_, line, first_byte, part.size()}};
}

}  // namespace kvcontract
