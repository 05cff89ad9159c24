#include "cli/output_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "core/error.h"

namespace kvcontract {
namespace {

int succeeded(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

void write_and_close(int descriptor, std::string_view text) {
  ssize_t written = 0;
  while (!text.empty() && (written = ::write(descriptor, text.data(), text.size())) >= 0)
    text.remove_prefix(written);
  const int error = written < 0 ? errno : 0;
  succeeded(::close(descriptor));
  if (error != 0) throw std::system_error(error, std::generic_category());
}

void write_to_device(const std::string& path, const std::string& text) {
  // A pipe that nobody reads then fails to open, where it would wait for ever.
  const int descriptor = succeeded(::open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  ::fcntl(descriptor, F_SETFL, 0);
  write_and_close(descriptor, text);
}

void write_and_rename(std::filesystem::path path, const std::string& text) {
  while (std::filesystem::is_symlink(path))
    path = path.parent_path() / std::filesystem::read_symlink(path);
  const auto old = std::filesystem::status(path);
  const std::string draft = fmt::format("{}.{}.part", path.native(), ::getpid());
  const int descriptor =
      succeeded(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  try {
    if (std::filesystem::exists(old)) ::fchmod(descriptor, static_cast<mode_t>(old.permissions()));
    write_and_close(descriptor, text);
    std::filesystem::rename(draft, path);
  } catch (const std::system_error&) {
    ::unlink(draft.c_str());
    throw;
  }
}

}  // namespace

std::optional<int> standard_stream_of(const std::string& path) {
  struct stat file {};
  if (::stat(path.c_str(), &file) != 0) return std::nullopt;
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat stream {};
    if (::fstat(descriptor, &stream) == 0 && stream.st_dev == file.st_dev &&
        stream.st_ino == file.st_ino)
      return descriptor;
  }
  return std::nullopt;
}

void replace_file(const std::string& path, const std::string& text) {
  try {
    struct stat file {};
    if (::stat(path.c_str(), &file) != 0) {
      if (errno != ENOENT) succeeded(-1);  // a loop of links, say
      return write_and_rename(path, text);
    }
    if (const auto stream = standard_stream_of(path))
      return write_and_close(succeeded(::dup(*stream)), text);
    S_ISREG(file.st_mode) ? write_and_rename(path, text) : write_to_device(path, text);
  } catch (const std::system_error& error) {
    throw InputError({.file = path}, "cannot be written: " + error.code().message());
  }
}

}  // namespace kvcontract
