#pragma once

#include <string>
#include <vector>

#include "core/evidence.h"
#include "core/report.h"

namespace kvcontract {

struct Folder {
  std::string path;  // as it was given
  std::string identity;
};

struct Evidence {
  std::vector<Document> documents;
  std::vector<Unchecked> unread;  // every other file, with the reason
  std::vector<Folder> folders;    // those given that hold anything
};

// Reads files, and folders one level deep, here or on the Hub. A split model becomes one document,
// and a file that is reached twice is read once. Bad input is listed in the result and not thrown.
Evidence read_paths(const std::vector<std::string>& paths);

}  // namespace kvcontract
