// The flags that each release of a runtime takes, and how its parser reads them.
// docs/contracts.md describes the files.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "language/contract.h"
#include "language/flag_type.h"
#include "readers/table.h"

namespace kvcontract {

// Positions in a table's list of releases, both included. By default there are none.
struct ReleaseRange {
  int first = 0;
  int last = -1;

  bool has(int release) const { return release >= first && release <= last; }
};

struct FlagRow {
  std::vector<std::string> names;      // none for a variable alone, or a key
  std::vector<std::string> negations;  // they set a switch to false
  std::string variable;
  std::string key;  // that only the file of settings has
  std::size_t least_values = 1;
  std::size_t most_values = 1;
  const FlagType* type = nullptr;
  std::vector<std::string> choices;
  std::string refusal;  // why the parser refuses a flag that it still knows
  ReleaseRange releases;

  const std::string& name() const;  // the one for messages
};

class FlagTable;

// One way to write a flag.
struct Spelling {
  enum class Kind { flag, negation, variable, key };
  Kind kind = Kind::flag;
  std::string text;
  const FlagTable* table = nullptr;
  std::size_t row_position = 0;

  const FlagRow& row() const;
};

// The releases in which the parser has each habit.
struct ParserHabits {
  ReleaseRange abbreviations;
  ReleaseRange joined_values;
  ReleaseRange underscores;
  ReleaseRange dotted_keys;
  ReleaseRange dashed_values;
  ReleaseRange attached_values;
  ReleaseRange file_beats_flags;
  ReleaseRange file_keys_only;
};

class FlagTable {
 public:
  // A table has a thousand rows and a run needs a few, so only their names are read here.
  explicit FlagTable(const Value& file);
  // The flags that a contract declares and `generated` lacks, as a table of one release.
  FlagTable(const Contract& runtime, const FlagTable* generated);
  FlagTable(const FlagTable&) = delete;
  FlagTable& operator=(const FlagTable&) = delete;

  // Throws InputError at the first mistake in them.
  void check_rows() const;
  const FlagRow& row(std::size_t position) const;

  const std::vector<std::string>& releases() const { return releases_; }  // oldest first
  const ParserHabits& habits() const { return habits_; }
  const std::multimap<std::string, Spelling>& spellings() const { return by_bare_name_; }

  // The releases whose flags count for `asked`, newest first: those that start with it, or else
  // the two on either side. Past either end there is only the nearest.
  std::vector<int> releases_for(const std::string& asked) const;
  bool covers(const std::string& asked) const;  // whether it lies within the two ends

 private:
  ReleaseRange range_of(const Value& table) const;
  FlagRow read_row(const Table& table) const;
  void add_spellings(const FlagRow& row, std::size_t position);
  void add(FlagRow row);

  std::vector<std::string> releases_;
  std::vector<std::vector<std::int64_t>> written_numbers_;  // of each of those
  ParserHabits habits_;
  ByName<FlagType> types_{{"", {}}};
  Value::List written_rows_;
  mutable std::map<std::size_t, FlagRow> rows_;  // that have been read, by position
  std::multimap<std::string, Spelling> by_bare_name_;
};

}  // namespace kvcontract
