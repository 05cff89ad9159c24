// Which flag a word names, to the parser of one release of a runtime.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "language/flag_table.h"
#include "language/library.h"

namespace kvcontract {

struct FlagMatch {
  const Spelling* spelling = nullptr;
  std::string member;                // "a.b" of `--flag.a.b`
  std::optional<std::string> value;  // of `--flag=value` or `-Ovalue`
  bool takes_dashed_value = false;

  bool operator==(const FlagMatch&) const = default;
};

class FlagSyntax {
 public:
  // With no `release`, the newest. An empty one stands for all of them.
  FlagSyntax(const Library& library, const Contract& runtime,
             const std::optional<std::string>& release);

  const Contract& runtime() const { return runtime_; }
  const std::string& label() const { return label_; }  // "vllm 0.36.0"
  // Whether the runtime is known to refuse what is refused here. It is not without a table of its
  // flags, or for a release past the table's ends.
  bool is_complete() const { return is_complete_; }
  bool has_table() const { return generated_ != nullptr; }
  bool file_beats_flags() const { return has_habit(&ParserHabits::file_beats_flags); }
  // The members of `--flag.a 1 --flag.b 2` are then one value, as if it were given last.
  bool members_beat_whole() const { return has_table() && has_habit(&ParserHabits::dotted_keys); }

  // Each gives the ways in which the releases take the word, newest first.
  std::vector<FlagMatch> match_word(const std::string& word) const;
  std::vector<FlagMatch> match_variable(const std::string& name) const;
  std::vector<FlagMatch> match_key(const std::string& key) const;

  // For a flag or key that nothing matches: "; did you mean `--port`?", or nothing.
  std::string hint_for(const std::string& name) const;
  // The same, naming the newest release that takes it.
  std::string hint_at_release(const std::string& name) const;

 private:
  struct Release {
    const FlagTable* table;
    int position;

    bool has(ReleaseRange ParserHabits::*habit) const;
    const Spelling* find(const std::string& name, Spelling::Kind kind) const;
    const Spelling* find_flag(const std::string& name) const;
    std::vector<const Spelling*> completions(const std::string& start) const;
    std::optional<FlagMatch> match(const std::string& word) const;
  };

  bool has_habit(ReleaseRange ParserHabits::*habit) const { return releases_[0].has(habit); }
  std::string hint_from_table(const std::string& name) const;

  const Contract& runtime_;
  const FlagTable* generated_;
  std::vector<Release> releases_;  // newest first, and then the contract's own
  std::string label_;
  bool is_complete_ = false;
};

}  // namespace kvcontract
