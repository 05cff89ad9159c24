#include "readers/input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "core/descriptor.h"
#include "core/error.h"
#include "readers/hub.h"

namespace kvcontract {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string path_identity(const std::string& path) {
  std::error_code error;
  const std::filesystem::path file = std::filesystem::absolute(path, error);
  const std::filesystem::path folder = std::filesystem::canonical(file.parent_path(), error);
  return error ? path : (folder / file.filename()).native();
}

std::string folder_identity(const std::string& file_path) {
  return std::filesystem::path(path_identity(file_path)).parent_path();
}

bool is_missing(const std::string& path) {
  std::error_code ignored;
  return is_hub_path(path) ? hub_lacks(path) : !std::filesystem::exists(path, ignored);
}

Input Input::open(const std::string& path) {
  Input input;
  input.name_ = path;
  if (is_hub_path(path)) {
    input.on_hub_ = true;
    input.size_ = hub_entry(path).bytes;
    return input;
  }
  const int number = ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (number < 0) throw InputError({.file = path}, "cannot be opened: " + last_error());
  input.file_ = std::make_shared<Descriptor>(number);
  struct stat status {};
  if (::fstat(number, &status) != 0 || !S_ISREG(status.st_mode)) {
    throw InputError({.file = path}, "is not a regular file; save it to one first");
  }
  input.size_ = static_cast<std::uint64_t>(status.st_size);
  return input;
}

Input Input::in_memory(std::string name, std::string bytes) {
  Input input;
  input.name_ = std::move(name);
  input.size_ = bytes.size();
  input.memory_ = std::move(bytes);
  return input;
}

void Input::read(std::uint64_t offset, std::span<char> out) const {
  if (on_hub_) return read_from_hub(name_, offset, out);
  if (!file_) {
    memory_.copy(out.data(), out.size(), offset);
    return;
  }
  while (!out.empty()) {
    const auto got = ::pread(file_->get(), out.data(), out.size(), static_cast<off_t>(offset));
    if (got < 0) throw InputError(at(offset), "cannot be read: " + last_error());
    if (got == 0) throw InputError(at(offset), "the file shrank while it was being read");
    out = out.subspan(got);
    offset += got;
  }
}

std::string Input::read_up_to(std::uint64_t offset, std::uint64_t byte_count) const {
  if (offset >= size_) return {};
  std::string bytes(std::min(byte_count, size_ - offset), '\0');
  read(offset, bytes);
  return bytes;
}

void Input::note_if_cut(std::uint64_t needed_bytes, Document& document) const {
  if (needed_bytes > size_) document.cut_files.push_back({name_, size_, needed_bytes});
}

}  // namespace kvcontract
