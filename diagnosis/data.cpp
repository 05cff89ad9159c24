#include "diagnosis/data.h"

#include <algorithm>

#include "core/embedded.h"
#include "readers/toml.h"

namespace kvcontract {

std::span<const EmbeddedFile> built_in_diagnosis();

Table diagnosis_data(std::string_view file_name) {
  const auto files = built_in_diagnosis();
  const auto file = std::find_if(files.begin(), files.end(), [&](const EmbeddedFile& each) {
    return each.path.ends_with(file_name);
  });
  return Table(parse_toml(file->text, std::string(file->path)));
}

}  // namespace kvcontract
