#include "cli/command.h"
#include "cli/output_file.h"
#include "cli/output_paths.h"
#include "readers/formats.h"
#include "reports/formats.h"
#include "reports/json_writer.h"
#include "reports/masking.h"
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

bool holds_toy(const std::string& path, const Toy& made) {
  try {
    return is_toy(read_document(Input::open(path)).keys, made);
  } catch (const InputError&) {
    return false;
  }
}

void require_replaceable(const std::string& path, const Toy& made, const Arguments& arguments) {
  if (!holds_data(path) || (holds_toy(path, made) && !is_input(path, arguments))) return;
  throw InputError(
      {.flag = "--output " + path},
      "this file is an input or no toy of kvcontract's, so it was left as it is; remove it or "
      "choose another name");
}

}  // namespace

Exit run_toy(const Arguments& arguments, const Console& console) {
  for (const std::string& path : arguments.output_paths) {
    if (!path.ends_with(".json"))
      throw InputError({.flag = "--output " + path}, "a config's name must end in .json");
  }
  Library library(arguments.contract_folders);
  Toy toy = make_toy(library, arguments.request);

  mask_secrets(console.secrets, toy.report);
  const Exit exit = exit_for({toy.report});
  if (exit != Exit::holds || toy.report.count(Severity::warning) > 0)
    console.tell(text_report({toy.report}, {}) + '\n');
  if (exit != Exit::holds) {
    console.tell("kvcontract: no sizes were found that pass, so no toy was written\n");
    return exit;
  }

  JsonWriter json;
  json.value(toy.config);
  const std::string text = console.secrets.masked(json.text());
  if (arguments.output_paths.empty()) console.out << text;
  for (const std::string& path : arguments.output_paths) require_replaceable(path, toy, arguments);
  for (const std::string& path : arguments.output_paths) replace_file(path, text);

  Terminal notes(false);
  for (const std::string& note : toy.notes) notes.line("note: " + note);
  if (!toy.source_path.empty()) list_hidden(toy.source_path, toy.hidden_by_source, notes);
  list_hidden("the toy", toy.hidden_by_toy, notes);
  console.tell(notes.text());
  return Exit::holds;
}

}  // namespace kvcontract
