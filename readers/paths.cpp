#include "readers/paths.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "readers/formats.h"
#include "readers/parts.h"

namespace kvcontract {
namespace {

namespace fs = std::filesystem;

class PathReader {
 public:
  void read_file(const fs::path& path, bool named) {
    if (!seen_.insert(path_identity(path)).second) return;
    try {
      evidence.documents.push_back(read_document(Input::open(path)));
      evidence.documents.back().named = named;
    } catch (const ForeignFile& foreign) {
      evidence.unread.push_back(blocked_by(foreign));
      if (named) return;
      evidence.unread.back().kind =
          foreign.holds_model() ? Unchecked::Kind::open : Unchecked::Kind::skipped;
    } catch (const InputError& error) {
      evidence.unread.push_back(blocked_by(error));
    }
  }

  void read_folder(const fs::path& folder) {
    std::error_code error;
    std::vector<fs::path> entries;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
      entries.push_back(folder == "." ? entry->path().filename() : entry->path());
    }
    if (error) {
      evidence.unread.push_back(
          blocked_by(InputError({.file = folder}, "cannot be listed: " + error.message())));
    }
    std::sort(entries.begin(), entries.end());
    for (const fs::path& entry : entries) {
      const fs::file_status status = fs::status(entry, error);
      if (entry.filename().native().starts_with('.')) {
        skip(entry, "hidden");
      } else if (fs::is_directory(status)) {
        skip(entry, "a folder; only one level is read");
      } else if (fs::is_other(status)) {
        skip(entry, "not a regular file");
      } else if (!has_known_extension(entry) && ::access(entry.c_str(), R_OK) != 0) {
        skip(entry, "cannot be opened");
      } else {
        read_file(entry, false);
      }
    }
  }

  Evidence evidence;

 private:
  void skip(const fs::path& path, const char* reason) {
    evidence.unread.push_back(
        {.kind = Unchecked::Kind::skipped, .subject = path, .reason = reason});
  }

  std::set<fs::path> seen_;
};

}  // namespace

Evidence read_paths(const std::vector<std::string>& paths) {
  PathReader reader;
  std::error_code ignored;
  // Named files go first, so that one that is also in a named folder counts as named.
  for (const std::string& path : paths) {
    if (!fs::is_directory(path, ignored)) reader.read_file(path, true);
  }
  for (const std::string& path : paths) {
    if (fs::is_directory(path, ignored)) reader.read_folder(path);
  }
  Evidence& evidence = reader.evidence;
  evidence.documents = gather_parts(std::move(evidence.documents), evidence.unread);
  return std::move(evidence);
}

}  // namespace kvcontract
