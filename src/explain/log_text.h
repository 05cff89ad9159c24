#pragma once

#include <istream>
#include <string>
#include <string_view>

#include "core/origin.h"

namespace kvcontract {

// A log, a piece at a time, less what terminals and Markdown put into it. A piece ends between
// lines unless one line fills it.
class LogText {
 public:
  LogText(std::istream& log, std::string name) : log_(log), name_(std::move(name)) {}

  // Moves to the next piece, or returns false at the end.
  bool next();
  std::string_view piece() const { return std::string_view(text_).substr(start_); }

  // These take a view into piece().
  Origin origin(std::string_view part) const;
  std::string_view before(std::string_view part) const;  // a traceback's worth

 private:
  std::istream& log_;
  std::string name_;
  std::string text_;  // the end of the piece before, and then this one
  std::size_t start_ = 0;
  std::string held_;  // read, but part of the next piece
  std::int64_t first_line_ = 1;
};

}  // namespace kvcontract
