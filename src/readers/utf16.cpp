#include "readers/utf16.h"

#include <iconv.h>

#include "core/error.h"
#include "readers/limits.h"

namespace kvcontract {

Input utf16_to_utf8(const Input& input) {
  std::string utf16 = input.read_up_to(0, limits::json_bytes);
  std::string utf8(utf16.size() / 2 * 3, '\0');
  char* from = utf16.data();
  char* to = utf8.data();
  std::size_t from_left = utf16.size();
  std::size_t to_left = utf8.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &from, &from_left, &to, &to_left);
  iconv_close(converter);
  if (const std::uint64_t converted = utf16.size() - from_left; converted != input.size()) {
    throw InputError(input.at(converted),
                     "this UTF-16 text is damaged or too long; save it as UTF-8");
  }
  utf8.resize(utf8.size() - to_left);
  return Input::in_memory(input.name(), std::move(utf8));
}

}  // namespace kvcontract
