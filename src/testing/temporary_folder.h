#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "testing/model_files.h"

namespace kvcontract {

// Makes the folders in `path`. The weights are a hole in the file, so they may be of any size.
void write_file(const std::filesystem::path& path, const ModelFile& file);

// A new, empty folder, which is removed with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string path() const { return path_; }
  std::string path(std::string_view name) const { return path_ / name; }

  // Each returns the file's path.
  std::string write(std::string_view name, std::string_view bytes) const;
  std::string write(std::string_view name, const ModelFile& file) const;

 private:
  std::filesystem::path path_;
};

}  // namespace kvcontract
