#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/evidence.h"
#include "language/contract.h"
#include "language/dialect.h"
#include "language/flag_table.h"
#include "language/runtime.h"

namespace kvcontract {

class ContractChecker;
class Manifests;

// The built-in contracts and the user's, which hide or amend those of the same name. Its answers
// never change, but a built-in file is parsed when first needed, so one library serves one thread.
class Library {
 public:
  // Reads every .toml file under the folders, and throws InputError at the first mistake in them.
  explicit Library(const std::vector<std::string>& folders = {});
  // The same for one file's text.
  Library(const std::string& path, std::string text);

  const std::vector<std::string>& folders() const { return folders_; }
  // For another thread's library, which then lasts as long as this one. It is null at first.
  std::unique_ptr<Library>& place_for_copy(std::size_t number) const { return copies_[number]; }
  const std::vector<Dialect>& dialects() const { return dialects_; }

  // Null if there is none.
  const Contract* family(const std::string& dialect, const std::string& name) const;
  const Runtime* runtime(const std::string& name) const;
  const FlagTable* flag_table(const std::string& name) const;

  // The flags that one of this library's runtimes declares beside its table.
  const FlagTable& declared_flags(const Contract& runtime) const;
  Manifests& manifests(const std::string& dialect) const;

  std::vector<std::string> family_names(const std::string& dialect) const;
  std::vector<std::string> runtime_names() const;
  // Leaves out, unparsed, those that cannot recognise the document.
  std::vector<const Runtime*> runtimes_that_may_read(const Document& document) const;
  // Whether some family gives `model.NAME` a value. The first parses few files, the second all.
  bool models_have(const std::string& name) const;
  std::vector<std::string> model_names() const;

  struct File {
    Value table;
    bool built_in = true;
    const Runtime* runtime = nullptr;  // null for a file of families
  };
  // Parses every file of families or of a runtime. The user's come first.
  std::vector<File> files() const;
  std::vector<File> users_files() const;
  // Gives the built-in contracts the checks that the user's get when they load.
  void check_built_in() const;
  // The file that defines a family. Empty if there is none.
  std::string_view family_source_text(const std::string& dialect, const std::string& name) const;

 private:
  struct Source {
    std::string path;
    std::string_view text;
    std::string runtime_name;  // empty for a file of families
    bool built_in = true;
    Value table;  // absent until it is parsed
    std::unique_ptr<Runtime> runtime;

    const Value& parsed();
  };
  struct FlagSource {
    std::string path;
    std::unique_ptr<FlagTable> table;
  };
  struct FamilyPlace {
    std::size_t source = 0;
    std::string name;  // of its table, which may list other names
  };

  void add_users(const std::string& path, std::string text);
  void finish();
  std::vector<std::string> names_defined_in(Source& source) const;
  void check_files(bool built_in) const;
  void check_families(std::size_t source, ContractChecker& checker) const;
  std::vector<File> first_files(std::size_t count) const;
  std::optional<FamilyPlace> find_family(const std::string& dialect, const std::string& name,
                                         std::size_t first_source) const;
  Value inherited_table(const std::string& dialect, const FamilyPlace& place, int depth,
                        int& base_count) const;
  Value family_table(const std::string& dialect, const FamilyPlace& place, int depth,
                     int& base_count) const;
  const Runtime* find_runtime(const std::string& name, std::size_t first_source, int depth) const;

  std::vector<std::string> folders_;
  std::deque<std::string> users_texts_;
  mutable std::vector<Source> sources_;  // the user's come first
  mutable ByName<FlagSource> flag_sources_;
  std::vector<Dialect> dialects_;
  mutable ByName<Contract> families_;
  mutable std::map<const Contract*, FlagTable> declared_flags_;
  mutable ByName<std::shared_ptr<Manifests>> manifests_;
  mutable std::map<std::size_t, std::unique_ptr<Library>> copies_;
};

}  // namespace kvcontract
