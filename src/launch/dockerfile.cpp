// Dockerfiles: their stages, their variables, what they copy, and ENTRYPOINT with CMD.
#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/text.h"
#include "launch/commands.h"
#include "launch/launch_files.h"
#include "launch/limits.h"
#include "launch/variables.h"

namespace kvcontract {
namespace {

struct Instruction {
  std::string name;  // in lower case
  PlacedText rest;
  PlacedText document;  // of a `<<EOF`
};

std::vector<Instruction> instructions_in(const PlacedText& text) {
  const PlacedWords lines = text.split('\n');
  const auto is_remark = [](const PlacedText& line) { return line.empty() || line[0] == '#'; };
  std::vector<Instruction> instructions;
  for (auto line = lines.begin(); line != lines.end();) {
    PlacedText whole;
    for (bool goes_on = true; goes_on && line != lines.end(); ++line) {
      if (is_remark(line->trimmed())) continue;
      const std::size_t last = line->str().find_last_not_of(" \t");
      goes_on = (*line)[last] == '\\';
      whole += line->sub(0, goes_on ? last : PlacedText::npos);
    }
    whole = whole.trimmed();
    const std::size_t space = whole.str().find_first_of(" \t");
    Instruction& made = instructions.emplace_back(
        Instruction{in_lower_case(whole.str().substr(0, space)), whole.sub(space).trimmed()});
    const std::size_t mark = made.rest.str().find("<<");
    if (mark == PlacedText::npos || (made.name != "run" && made.name != "copy")) continue;
    const PlacedWords after =
        quoted_words(made.rest.sub(mark + (made.rest[mark + 2] == '-' ? 3 : 2)));
    if (after.empty() || name_length(after[0].str()) != after[0].size()) continue;
    for (; line != lines.end() && !(line->trimmed() == after[0].str()); ++line)
      made.document += *line + "\n";
    if (line != lines.end()) ++line;
    if (made.name == "run")
      made.rest = mark == 0 ? made.document : made.rest + "\n" + made.document + after[0];
  }
  return instructions;
}

class Stages {
 public:
  Stages(const ImageBuild& build, LaunchReading& reading) : build_(build), reading_(reading) {}

  Container read(const PlacedText& text) {
    for (const Instruction& instruction : instructions_in(text)) {
      if (instruction.name == "from" && !build_.target.empty() && stage_name_ == build_.target)
        break;
      apply(instruction);
    }
    return stage_;
  }

 private:
  void apply(const Instruction& instruction) {
    const auto& [name, rest, document] = instruction;
    if (name == "from") return start_stage(rest);
    if (name == "arg") return declare_arguments(rest);
    if (name == "env") return set_variables(rest);
    if (name == "copy" || name == "add") return copy(instruction);
    if (name == "workdir") stage_.host.site.folder = stage_.host.site.full_path(filled(rest).str());
    if (name == "run") run(rest);
    if (name == "cmd") {
      stage_.arguments = command_of(rest);
      has_own_command_ = true;
    }
    if (name == "entrypoint") {
      stage_.entrypoint = command_of(rest);
      if (!has_own_command_) stage_.arguments.reset();
    }
  }

  PlacedText filled(const PlacedText& text) { return interpolated(text, visible_, reading_); }

  PlacedWords filled_words(const PlacedText& text) {
    PlacedWords words = json_words(text).value_or(quoted_words(text));
    std::erase_if(words, [](const PlacedText& word) { return word.starts_with("--"); });
    for (PlacedText& word : words) word = filled(word);
    return words;
  }

  static PlacedWords command_of(const PlacedText& text) {
    return json_words(text).value_or(PlacedWords{"sh", "-c", text});
  }

  void start_stage(const PlacedText& text) {
    if (is_in_stage_) earlier_[stage_name_] = stage_;
    if (!is_in_stage_) global_ = visible_;
    for (const auto& [name, value] : global_) reading_.spend(value.size());
    visible_ = global_;
    const PlacedWords words = filled_words(text);
    const PlacedText image = words.empty() ? PlacedText() : words[0];
    const auto base = earlier_.find(in_lower_case(image.str()));
    stage_ = base != earlier_.end() ? base->second : Container{Host::container(image)};
    stage_name_ = words.size() > 2 ? in_lower_case(words[2].str()) : "";
    visible_ = stage_.variables;
    for (const auto& [name, value] : visible_) reading_.spend(value.size());
    is_in_stage_ = true;
    has_own_command_ = false;
  }

  void declare_arguments(const PlacedText& text) {
    for (const PlacedText& word : filled_words(text)) {
      const std::string name = word.str().substr(0, word.str().find('='));
      if (!assign(word, visible_) && global_.contains(name)) visible_[name] = global_[name];
      for (const Environment* given : {&build_.arguments, &std::as_const(reading_.context.given)}) {
        if (given->contains(name)) visible_[name] = given->at(name);
      }
    }
  }

  void set_variables(const PlacedText& text) {
    const std::size_t length = name_length(text.str());
    const PlacedWords words = text[length] == '='
                                  ? filled_words(text)
                                  : PlacedWords{text.sub(0, length) + "=" +
                                                filled(joined(quoted_words(text.sub(length))))};
    for (const PlacedText& word : words) {
      assign(word, visible_);
      assign(word, stage_.variables);
    }
  }

  void copy(const Instruction& instruction) {
    const PlacedWords words = filled_words(instruction.rest);
    if (words.size() < 2 || instruction.rest.str().find("--from") != PlacedText::npos) return;
    Host& host = stage_.host;
    host.is_built_here = true;
    const PlacedText& target = words.back();
    if (words[0].starts_with("<<")) {
      host.files[host.site.full_path(target.str())] =
          std::make_shared<const PlacedText>(instruction.document);
      return;
    }
    for (const PlacedText& source : std::span(words).first(words.size() - 1)) {
      reading_.spend(limits::name_bytes / 16);
      std::error_code absent;
      const std::filesystem::path local = build_.context.site.local_path(source.str());
      const bool is_into_folder = target.str().ends_with('/') || target.str().ends_with('.') ||
                                  host.site.full_path(target.str()) == host.site.folder;
      const bool is_file =
          reading_.context.opens_files && std::filesystem::is_regular_file(local, absent);
      host.mount(is_file && is_into_folder ? target + "/" + local.filename().native() : target,
                 source, build_.context);
    }
  }

  // Only for what it installs, fetches or writes. Building an image serves nothing.
  void run(PlacedText text) {
    while (text.starts_with("--")) text = text.sub(text.str().find_first_of(" \t")).trimmed();
    const std::size_t launch_count = reading_.launches.size();
    const std::set<std::string> called = reading_.called_files;
    follow_command({command_of(text), visible_}, stage_.host, reading_);
    reading_.launches.resize(launch_count);
    reading_.called_files = called;
  }

  const ImageBuild& build_;
  LaunchReading& reading_;
  Environment global_;   // the arguments before the first stage
  Environment visible_;  // to the instruction at hand
  std::map<std::string, Container> earlier_;
  Container stage_;
  std::string stage_name_;
  bool is_in_stage_ = false;
  bool has_own_command_ = false;
};

}  // namespace

Container read_dockerfile(const PlacedText& text, const ImageBuild& build, LaunchReading& reading) {
  return Stages(build, reading).read(text);
}

}  // namespace kvcontract
