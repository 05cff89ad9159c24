#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "core/evidence.h"

namespace kvcontract {

class Descriptor;

// The same for every path to one name in one folder. A link to a file has an identity of its own,
// since the name says which part of a model it is.
std::string path_identity(const std::string& path);

// The same for all the files of one folder, by whatever path they were reached.
std::string folder_identity(const std::string& file_path);

// Whether a file is known not to be there, on this machine or on the Hub.
bool is_missing(const std::string& path);

// Read-only bytes with a name. Files are read and never mapped, so one that shrinks is an error
// and not a signal. Every failure is an InputError.
class Input {
 public:
  // Refuses anything but a regular file, without waiting on it. The path may be on the Hub.
  static Input open(const std::string& path);
  static Input in_memory(std::string name, std::string bytes);

  const std::string& name() const { return name_; }
  std::uint64_t size() const { return size_; }

  // The range must lie within size().
  void read(std::uint64_t offset, std::span<char> out) const;
  // As much of the range as there is.
  std::string read_up_to(std::uint64_t offset, std::uint64_t byte_count) const;

  Origin at(std::uint64_t offset) const { return {.file = name_, .byte_offset = offset}; }

  // Records in `document` that the file is cut, if it is shorter than `needed_bytes`.
  void note_if_cut(std::uint64_t needed_bytes, Document& document) const;

 private:
  std::string name_;
  std::uint64_t size_ = 0;
  std::shared_ptr<Descriptor> file_;
  bool on_hub_ = false;
  std::string memory_;
};

}  // namespace kvcontract
