#pragma once

#include <string>

#include "core/error.h"
#include "core/evidence.h"
#include "readers/input.h"

namespace kvcontract {

// A file that is sound, as far as we can tell, but in no format that we read.
class ForeignFile : public InputError {
 public:
  // `holds_model`: it is part of a deployment all the same, as a pickle or a compiled module is.
  ForeignFile(const std::string& path, const std::string& cause, bool holds_model)
      : InputError({.file = path}, cause), holds_model_(holds_model) {}

  bool holds_model() const { return holds_model_; }

 private:
  bool holds_model_;
};

// Whether the name ends as those of the formats that we read do.
bool has_known_extension(const std::string& path);

// Recognises a file by its content and reads it. Throws ForeignFile, or InputError for a damaged
// file. The name matters only to tell those two apart: an HTML page is foreign as `index.html`, and
// a failed download as `model.gguf`.
Document read_document(const Input& input);

}  // namespace kvcontract
