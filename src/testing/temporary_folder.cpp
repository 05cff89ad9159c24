#include "testing/temporary_folder.h"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

namespace kvcontract {

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "kvcontract-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), name);
  }
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TemporaryFolder::write(std::string_view name, std::string_view bytes) const {
  return write(name, ModelFile{std::string(bytes)});
}

std::string TemporaryFolder::write(std::string_view name, const ModelFile& file) const {
  write_file(path_ / name, file);
  return path(name);
}

void write_file(const std::filesystem::path& path, const ModelFile& file) {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream out(path, std::ios::binary);
  out.exceptions(std::ios::failbit | std::ios::badbit);
  out << file.header;
  out.close();
  std::filesystem::resize_file(path, file.header.size() + file.data_bytes);
}

}  // namespace kvcontract
