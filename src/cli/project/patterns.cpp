#include "project/patterns.h"

#include <fnmatch.h>

#include <set>

#include "core/error.h"

namespace kvcontract {
namespace {

namespace fs = std::filesystem;

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return path.empty() || fs::is_directory(path, ignored);
}

// A broken link counts as there, so that it is reported and not passed over.
fs::file_type own_type(const fs::path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type();
}

std::vector<fs::path> children_matching(const fs::path& folder, const char* name_pattern) {
  std::vector<fs::path> children;
  std::error_code error;
  for (fs::directory_iterator entry(folder / ".", error), end; entry != end;
       entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (::fnmatch(name_pattern, name.c_str(), FNM_PERIOD) == 0) children.push_back(folder / name);
  }
  if (error) throw InputError({.file = folder}, "cannot be listed: " + error.message());
  return children;
}

// Links are listed but not entered, as they may loop.
void add_tree(const fs::path& folder, std::set<fs::path>& paths) {
  for (const fs::path& child : children_matching(folder, "*")) {
    if (paths.insert(child).second && own_type(child) == fs::file_type::directory)
      add_tree(child, paths);
  }
}

void add_step(const fs::path& folder, const fs::path& part, std::set<fs::path>& paths) {
  if (part.empty()) {
    paths.insert(folder);
  } else if (part == "**") {
    paths.insert(folder);
    add_tree(folder, paths);
  } else if (has_wildcard(part.native())) {
    for (const fs::path& child : children_matching(folder, part.c_str())) paths.insert(child);
  } else if (own_type(folder / part) != fs::file_type::not_found) {
    paths.insert(folder / part);
  }
}

}  // namespace

bool has_wildcard(std::string_view path) {
  return path.find_first_of("*?[") != std::string_view::npos;
}

std::vector<std::string> paths_matching(const fs::path& folder, const fs::path& pattern) {
  std::set<fs::path> paths = {folder};
  bool after_tree = false;  // which lists every link, and not only those meant as folders
  for (const fs::path& part : pattern) {
    std::set<fs::path> next;
    for (const fs::path& path : paths) {
      std::error_code ignored;
      if (is_folder(path)) {
        add_step(path, part, next);
      } else if (!after_tree && own_type(path) == fs::file_type::symlink &&
                 !fs::exists(path, ignored)) {
        throw InputError({.file = path}, "this link leads nowhere");
      }
    }
    after_tree = part == "**";
    paths = std::move(next);
  }
  paths.erase(fs::path());
  return {paths.begin(), paths.end()};
}

}  // namespace kvcontract
