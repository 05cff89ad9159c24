#include "launch/routers.h"

#include <fmt/core.h>
#include <fnmatch.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

#include "core/lists.h"
#include "core/text.h"
#include "launch/limits.h"
#include "readers/input.h"
#include "resolve/launch_line.h"
#include "resolve/roles.h"

namespace kvcontract {
namespace {

// A model's flags with their values, by the flag's usual name.
using Preset = std::map<std::string, std::vector<Word>>;

class Router {
 public:
  Router(const Library& library, const Launch& launch, const RuntimeChoice& choice,
         RouterRules rules, LaunchContext& context)
      : launch_(launch),
        rules_(std::move(rules)),
        context_(context),
        runtime_(choice.runtime->contract(choice.runtime->newest_release())),
        syntax_(library, runtime_,
                choice.release.empty() ? std::nullopt : std::optional(choice.release)),
        line_(read_launch_line(launch.request.runtime_flags, runtime_.command_line)) {}

  std::vector<Launch> launches() {
    if (!read_line() || (!presets_file_ && !folder_)) return {};
    for (const auto& named : {presets_file_, folder_}) {
      if (named && (named->kind != Word::Kind::literal || is_missing(local_path(*named))))
        return {};
    }
    if (folder_) list_folder();
    return launches_with(presets_file_ ? context_.load(local_path(*presets_file_)) : PlacedText());
  }

  std::vector<Launch> launches_with(const PlacedText& presets) {
    read_presets(presets);
    Preset common = std::move(presets_["*"]);
    presets_.erase("*");
    if (presets_.size() > limits::routed_models) {
      throw InputError(launch_.place, fmt::format("a router of more than {} models is not read",
                                                  limits::routed_models));
    }
    std::vector<Launch> all;
    for (auto& [name, preset] : presets_) {
      preset.insert(common.begin(), common.end());
      all.push_back(launch_of(name, preset));
    }
    return all;
  }

 private:
  std::string local_path(const Word& word) const {
    return launch_.request.site.local_path(word.text, context_.request.mounts);
  }

  // Takes the router's own flags out of its line. Returns false if the line names a model.
  bool read_line() {
    for (std::size_t at = 0; at < line_.words.size(); ++at) {
      const Word& word = line_.words[at];
      const bool is_variable = is_assignment(word.text);
      const std::string name = word.text.substr(0, word.text.find('='));
      const auto matches = is_variable ? syntax_.match_variable(name) : syntax_.match_word(name);
      const std::string flag = matches.empty() ? "" : matches[0].spelling->row().name();
      if (!matches.empty() && names_model(matches[0].spelling->row())) return false;
      const bool has_value = is_variable || at + 1 < line_.words.size();
      if (!has_value || flag.empty() ||
          (flag != rules_.presets_flag && flag != rules_.folder_flag)) {
        (is_variable ? variables_ : arguments_).push_back(word);
        if (!is_variable) given_flags_.insert(flag);
        continue;
      }
      Word value = is_variable ? word : line_.words[++at];
      if (is_variable) value.text.erase(0, name.size() + 1);
      (flag == rules_.presets_flag ? presets_file_ : folder_) = value;
    }
    return true;
  }

  bool names_model(const FlagRow& row) const {
    return std::ranges::find_first_of(row.names, runtime_.command_line.model_flags) !=
           row.names.end();
  }

  void set(const std::string& model, const std::string& flag, const std::string& value) {
    const Origin& place = folder_ ? folder_->place : launch_.place;
    presets_[model][flag] = {{.text = flag, .place = place}, {.text = value, .place = place}};
  }

  // The flag that takes a file of this name beside its model, or nothing for a model.
  std::string companion_flag(const std::string& name) const {
    for (const auto& [flag, patterns] : rules_.companions) {
      for (const std::string& pattern : patterns) {
        if (fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return flag;
      }
    }
    return {};
  }

  // A model is a file, or a folder with its parts and companions.
  void list_folder() {
    const std::filesystem::path folder = local_path(*folder_);
    const std::string& model_flag = runtime_.command_line.model_flags.at(0);
    std::error_code error;
    std::set<std::filesystem::path, std::greater<>> files;  // so that a first part comes last
    for (std::filesystem::recursive_directory_iterator
             entry(folder, std::filesystem::directory_options::follow_directory_symlink, error),
         end;
         entry != end; entry.increment(error)) {
      if (entry.depth() > 0) entry.disable_recursion_pending();
      if (entry->path().extension() == ".gguf")
        files.insert(entry->path().lexically_relative(folder));
    }
    if (error) throw InputError({.file = folder}, "cannot be listed: " + error.message());
    for (const bool are_models : {true, false}) {
      for (const std::filesystem::path& file : files) {
        const std::string companion = companion_flag(file.filename());
        const std::string model = file.has_parent_path() ? file.parent_path() : file.stem();
        const bool is_beside_model = file.has_parent_path() && presets_.contains(model);
        if (are_models ? companion.empty() : !companion.empty() && is_beside_model)
          set(model, are_models ? model_flag : companion, folder_->text / file);
      }
    }
  }

  void read_presets(const PlacedText& text) {
    static const RE2 header(R"(\[[ \t]*([^\]]+)\][ \t]*(?:[;#].*)?)", RE2::Latin1);
    static const RE2 setting(R"(([A-Za-z_][\w.-]*)[ \t]*=[ \t]*([^;#]*?)[ \t]*(?:[;#].*)?)",
                             RE2::Latin1);
    if (text.size() > limits::presets_bytes) {
      throw InputError(
          {.file = text.sub(0, 1).place().file},
          fmt::format("presets of more than {} are not read", binary_size(limits::presets_bytes)));
    }
    std::string section = "default";
    for (const PlacedText& line : text.split('\n')) {
      re2::StringPiece key;
      re2::StringPiece value;
      if (const char first = line.trimmed()[0]; first == '\0' || first == ';' || first == '#')
        continue;
      if (RE2::FullMatch(line.str(), header, &section)) {
        presets_.try_emplace(section);
      } else if (RE2::FullMatch(line.str(), setting, &key, &value)) {
        if (contains(rules_.own_keys, std::string(key))) continue;
        const auto first = static_cast<std::size_t>(value.data() - line.str().data());
        add_setting(line.sub(0, key.size()), line.sub(first, value.size()), presets_[section]);
        if (presets_[section].size() > limits::preset_keys) {
          throw InputError(line.place(), fmt::format("a preset of more than {} keys is not read",
                                                     limits::preset_keys));
        }
      } else {
        throw InputError(line.place(),
                         "a line of presets is `[NAME]` or `KEY = VALUE`, from its start");
      }
    }
  }

  // A key is a flag without its dashes, or its variable.
  void add_setting(const PlacedText& key, const PlacedText& value, Preset& preset) const {
    const Spelling* spelling = nullptr;
    for (const auto& matches :
         {syntax_.match_word("--" + key.str()), syntax_.match_word('-' + key.str()),
          syntax_.match_variable(key.str())}) {
      if (!matches.empty() && matches[0].spelling->text.ends_with(key.str()))
        spelling = matches[0].spelling;
    }
    if (spelling == nullptr) {
      // A line may have underscores for dashes, but a key may not.
      const bool is_flag = !syntax_.match_word("--" + key.str()).empty();
      preset[key.str()] = {key.derived((is_flag ? "-" : "--") + key.str()).word()};
      return;
    }
    const FlagRow& row = spelling->row();
    std::vector<Word>& words = preset[row.name()] = {};
    if (row.most_values > 0) {
      words = {key.derived(row.name()).word(), value.word()};
      return;
    }
    const bool is_off =
        contains(rules_.off_words, value.str()) != (spelling->kind == Spelling::Kind::negation);
    if (!is_off || !row.negations.empty())
      words = {key.derived(is_off ? row.negations.back() : row.name()).word()};
  }

  // The router's own flags beat a preset, which beats the variables.
  Launch launch_of(const std::string& name, Preset preset) const {
    Launch launch = launch_;
    launch.label += (launch.label.empty() ? "" : ": ") + name;
    std::vector<Word>& words = launch.request.runtime_flags = variables_;
    words.push_back({.text = runtime_.command_line.launchers.at(0), .place = launch_.place});
    const auto is_stated = [&](const std::string& flag) { return preset.contains(flag); };
    if (std::ranges::none_of(runtime_.command_line.model_flags, is_stated))
      preset[rules_.name_flag] = {{.text = rules_.name_flag}, {.text = name}};
    for (const auto& [flag, own] : preset) {
      if (!given_flags_.contains(flag)) words.insert(words.end(), own.begin(), own.end());
    }
    words.insert(words.end(), arguments_.begin(), arguments_.end());
    return launch;
  }

  const Launch& launch_;
  const RouterRules rules_;
  LaunchContext& context_;
  const Contract& runtime_;
  const FlagSyntax syntax_;
  const LaunchLine line_;
  std::optional<Word> presets_file_;
  std::optional<Word> folder_;
  std::vector<Word> variables_;
  std::vector<Word> arguments_;
  std::set<std::string> given_flags_;
  std::map<std::string, Preset> presets_;
};

}  // namespace

std::vector<Launch> routed_launches(const Library& library, const Launch& router,
                                    LaunchContext& context) {
  const RuntimeChoice choice = choose_runtime(library, router.request.runtime);
  if (choice.runtime == nullptr || !choice.runtime->table()["launch"]["router"].is_known())
    return {};
  RouterRules rules = read_launch_rules(Table(choice.runtime->table())).router;
  return Router(library, router, choice, std::move(rules), context).launches();
}

std::vector<Launch> preset_launches(const Library& library, const Launch& router,
                                    const PlacedText& presets, LaunchContext& context) {
  const RuntimeChoice choice = choose_runtime(library, router.request.runtime);
  RouterRules rules = read_launch_rules(Table(choice.runtime->table())).router;
  return Router(library, router, choice, std::move(rules), context).launches_with(presets);
}

}  // namespace kvcontract
