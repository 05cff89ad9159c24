#pragma once

#include <string>

#include "core/error.h"
#include "core/evidence.h"
#include "readers/input.h"

namespace kvcontract {

// A file that seems undamaged, but is in no format that we read.
class ForeignFile : public InputError {
 public:
  enum class Holds {
    nothing,   // of a deployment
    model,     // as a pickle or a compiled module does
    anything,  // unknown, as for a template
  };

  ForeignFile(const std::string& path, const std::string& cause, Holds holds)
      : InputError({.file = path}, cause), holds_(holds) {}

  Holds holds() const { return holds_; }

 private:
  Holds holds_;
};

// Whether the name ends as those of the formats that we read do.
bool has_known_extension(const std::string& path);

// Recognises a file by its content and reads it. Throws ForeignFile, or InputError for a damaged
// file. The name matters only to tell those two apart: an HTML page is foreign as `index.html`, and
// a failed download as `model.gguf`.
Document read_document(const Input& input);

}  // namespace kvcontract
