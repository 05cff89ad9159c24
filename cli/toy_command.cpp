#include "cli/command.h"
#include "cli/output_file.h"
#include "reports/formats.h"
#include "reports/json_writer.h"
#include "reports/terminal.h"
#include "toy/toy.h"

namespace kvcontract {
namespace {

void list_hidden(const std::string& subject, const std::vector<std::string>& hidden,
                 Terminal& out) {
  out.line(hidden.empty() ? subject + " hides no mistake that we know"
                          : subject + " cannot reveal these mistakes:");
  for (const std::string& sentence : hidden) out.line("  " + sentence);
}

}  // namespace

Exit run_toy(const Arguments& arguments, const Console& console) {
  for (const std::string& path : arguments.output_paths) {
    if (!path.ends_with(".json"))
      throw InputError({.flag = "--output " + path}, "a config's name must end in .json");
  }
  Library library(arguments.contract_folders);
  const Toy toy = make_toy(library, arguments.request);

  const Exit exit = exit_for({toy.report});
  if (exit != Exit::holds || toy.report.count(Severity::warning) > 0)
    console.err << text_report({toy.report}, {}) << '\n';
  if (exit != Exit::holds) {
    console.err << "kvcontract: no sizes were found that pass, so no toy was written\n";
    return exit;
  }

  JsonWriter json;
  json.value(toy.config);
  if (arguments.output_paths.empty()) console.out << json.text();
  for (const std::string& path : arguments.output_paths) replace_file(path, json.text());

  Terminal notes(false);
  for (const std::string& note : toy.notes) notes.line("note: " + note);
  if (!toy.source_path.empty()) list_hidden(toy.source_path, toy.hidden_by_source, notes);
  list_hidden("the toy", toy.hidden_by_toy, notes);
  console.err << notes.text();
  return Exit::holds;
}

}  // namespace kvcontract
