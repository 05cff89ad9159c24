// What a report has to say about one deployment, in the words that every format uses.
#pragma once

#include <string>
#include <vector>

#include "core/report.h"

namespace kvcontract {

// A finding, or something that was not checked and is put as one, so that no format can drop it.
struct Entry {
  enum class Kind {
    error,     // it fails the run: so do warnings and open questions under --strict
    obstacle,  // it had to be checked and could not be
    warning,
    note,
    waived,
    open,  // nothing given decides it
  };
  Kind kind = Kind::error;
  Finding finding;

  bool stops_a_pass() const { return kind <= Kind::obstacle; }
  std::string_view heading() const;  // "error", "cannot check"
  std::string tag() const;           // "error[kv-head-count]"
};

// One of them stops a pass if, and only if, the report's verdict is not a pass.
std::vector<Entry> entries_of(const Report& report);

// "a and b (the reason)", once for each reason.
std::vector<std::string> unchecked_lines(const Report& report, Unchecked::Kind kind);

// A line under a heading. One with no heading continues the line before.
struct Remark {
  std::string heading;
  std::string text;
};

// What follows a finding's places and arithmetic: its case, causes, notes, help and replay.
std::vector<Remark> remarks_of(const Finding& finding);

// Without those that the arithmetic points to.
std::vector<Label> shown_labels(const Finding& finding);

// "model.gguf, byte 212, llama.block_count"
std::string place_text(const Origin& origin);
// "model.mlir:293", or nothing if the row comes from no file.
std::string place_text(const Arithmetic& row);

// "accepts    1048576 = 32 layers * 2 * ...", with the columns of the lines aligned.
std::vector<std::string> arithmetic_lines(const std::vector<Arithmetic>& arithmetic);

}  // namespace kvcontract
