#pragma once

#include <span>
#include <string_view>

namespace kvcontract {

// A text file that cmake/embed.cmake compiled into the program.
struct EmbeddedFile {
  std::string_view path;  // from the project's root
  std::string_view text;
};

}  // namespace kvcontract
