#include "language/built_in.h"

#include <algorithm>

#include "readers/toml.h"

namespace kvcontract {

Table built_in_table(std::string_view path) {
  const auto file = std::ranges::find(built_in_contracts(), path, &EmbeddedFile::path);
  return Table(parse_toml(file->text, std::string(file->path)));
}

}  // namespace kvcontract
