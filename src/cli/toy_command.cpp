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

// A toy keeps the keys of its source that are no sizes.
Value without_secrets(const Value& value, bool is_secret, const Secrets& secrets) {
  if (value.is(Value::Type::map)) {
    Value::Map members;
    for (const auto& [name, member] : value.map()) {
      const bool is_key = name == "key" && member.is(Value::Type::text);
      members[name] = without_secrets(member, is_secret || is_key || is_secret_name(name), secrets);
    }
    return members;
  }
  if (value.is(Value::Type::list)) {
    Value::List items;
    for (const Value& item : value.list())
      items.push_back(without_secrets(item, is_secret, secrets));
    return items;
  }
  constexpr std::size_t most_count_digits = 5;
  const bool is_text = value.is(Value::Type::text);
  if (is_secret && (is_text || (value.is_number() && value.plain().size() > most_count_digits)))
    return std::string(value.plain().size(), '*');
  return is_text ? Value(secrets.masked(value.text())) : value;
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
  throw InputError({.flag = "--output " + path},
                   "this file is an input, or no toy as kvcontract wrote it, so it was left as it "
                   "is; remove it or "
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

  mask_secrets(console.secrets, {&toy.report, 1});
  const Exit exit = exit_for({toy.report});
  if (exit != Exit::holds || toy.report.count(Severity::warning) > 0)
    console.tell(text_report({toy.report}, {}) + '\n');
  if (exit != Exit::holds) {
    console.tell("kvcontract: no sizes were found that pass, so no toy was written\n");
    return exit;
  }

  toy.config = without_secrets(toy.config, false, console.secrets);
  JsonWriter json;
  json.value(toy.config);
  const std::string text = json.text();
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
