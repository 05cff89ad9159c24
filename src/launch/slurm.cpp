#include "launch/slurm.h"

#include <algorithm>

#include "core/lists.h"
#include "core/text.h"
#include "launch/commands.h"
#include "launch/variables.h"

namespace kvcontract {
namespace {

// "2", "h100:2" or "h100".
void take_gpus(const PlacedText& request, Host& host) {
  const PlacedWords parts = request.split(':');
  const bool has_count = parse_integer(parts.back().str()) || parts.back().gap() != nullptr;
  host.gpu_count = has_count ? parts.back() : request.derived("1");
  if (parts.size() > 1 || !has_count) host.gpu_labels = {parts[0]};
}

}  // namespace

void read_slurm_directives(const PlacedText& script, Host& host) {
  if (script.str().find("#SBATCH") == PlacedText::npos) return;
  PlacedWords words;
  for (const PlacedText& line : script.split('\n')) {
    if (!line.trimmed().empty() && line.trimmed()[0] != '#') break;
    if (!line.starts_with("#SBATCH")) continue;
    const PlacedWords own = quoted_words(line.sub(0, line.str().find('#', 1)));
    words.insert(words.end(), own.begin() + 1, own.end());
  }
  read_slurm_options(words, host);
}

void read_slurm_options(const PlacedWords& words, Host& host) {
  std::optional<PlacedText> total;
  std::optional<PlacedText> of_task;
  bool has_several_tasks = false;
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (const auto resources = option_value(words, at, {"--gres"})) {
      for (const PlacedText& resource : resources->split(',')) {
        if (resource == "gpu") host.gpu_count = resource.derived("1");
        if (resource.starts_with("gpu:")) take_gpus(resource.sub(4), host);
      }
    } else if (const auto each = option_value(words, at, {"--gpus-per-node"})) {
      take_gpus(*each, host);
    } else if (const auto own = option_value(words, at, {"--gpus-per-task"})) {
      of_task = own;
    } else if (const auto tasks =
                   option_value(words, at, {"--ntasks", "--ntasks-per-node", "-n"})) {
      has_several_tasks = has_several_tasks || !(*tasks == "1");
    } else if (const auto all = option_value(words, at, {"--gpus", "-G"})) {
      total = all;
    } else if (const auto nodes = option_value(words, at, {"--nodes", "-N"})) {
      // A step on one node may still be part of a cluster that the job started.
      if (host.node_count == "1") host.node_count = *nodes;
    } else if (const auto feature = option_value(words, at, {"--constraint", "-C"})) {
      host.gpu_labels.push_back(*feature);
    } else if (const auto image = option_value(words, at, {"--container-image"})) {
      host.image = image->sub(image->str().find('#') + 1);
    }
  }
  if (total) take_gpus(*total, host);
  if (of_task) take_gpus(*of_task, host);
  // The script itself sees the GPUs of all its node's tasks.
  if (of_task && has_several_tasks) host.gpu_count = {};
  // Slurm spreads a total as it likes, and gives a whole node all its GPUs.
  if ((total && !(host.node_count == "1")) || contains(words, "--exclusive")) host.gpu_count = {};
}

Environment job_variables(const Host& host) {
  Environment variables{{"SLURM_JOB_ID", "1"},
                        {"SLURM_NNODES", host.node_count},
                        {"SLURM_JOB_NUM_NODES", host.node_count},
                        {"SLURM_SUBMIT_DIR", host.site.absolute_path(".")}};
  if (!host.gpu_count.empty()) variables.emplace("SLURM_GPUS_ON_NODE", host.gpu_count);
  return variables;
}

bool submit_job(const Command& command, const Host& host, LaunchReading& reading) {
  const PlacedWords& words = command.words;
  const auto name = std::find_if(words.begin() + 1, words.end(), [&](const PlacedText& word) {
    return !word.starts_with("-") && reading.file(word, host).value_or("").starts_with("#!");
  });
  const std::optional<PlacedText> script =
      name != words.end() ? reading.called_file(*name, host) : command.input;
  if (!script) return false;
  // A job that queues itself again.
  if (command.variables.contains("SLURM_JOB_ID") && script->quotes(words[0])) return true;

  const PlacedWords options(words.begin() + 1, name);
  Host job = host;
  read_slurm_options(options, job);  // the first count of nodes wins, and the last of GPUs
  read_slurm_directives(*script, job);
  read_slurm_options(options, job);
  Command inner{name != words.end() ? PlacedWords(name, words.end()) : PlacedWords{"sh"},
                command.variables};
  for (std::size_t at = 0; at < options.size(); ++at) {
    const std::optional<PlacedText> exported = option_value(options, at, {"--export"});
    if (!exported) continue;
    const PlacedWords items = exported->split(',');
    if (!contains(items, "ALL")) inner.variables.clear();
    for (const PlacedText& item : items) {
      if (!assign(item, inner.variables) && command.variables.contains(item.str()))
        inner.variables[item.str()] = command.variables.at(item.str());
    }
  }
  for (const auto& [variable, value] : job_variables(job)) inner.variables[variable] = value;
  run_script(*script, inner, job, reading);
  return true;
}

}  // namespace kvcontract
