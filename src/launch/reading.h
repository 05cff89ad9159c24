// What the readers of launch files share while one file is read.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "launch/host.h"
#include "launch/launches.h"
#include "launch/servers.h"

namespace kvcontract {

struct YamlNode;

// The objects that others refer to, by "KIND/NAME", each with its file.
using KubernetesObjects =
    std::multimap<std::string, std::pair<std::string, std::shared_ptr<const YamlNode>>>;

// What lasts for all the files of a request.
struct LaunchContext {
  LaunchContext(const Library& library, const Request& asked);

  // Throws InputError for a file that cannot be read, or is past the limit.
  PlacedText load(const std::string& path);
  PlacedText keep(std::string path, std::string bytes);

  const Request& request;
  Servers servers;
  std::deque<TextSource> sources;
  Environment given;  // by --env
  bool opens_files = true;
  // Those of all the files. It is called only for one that a file lacks itself.
  std::function<const KubernetesObjects&()> objects;
  std::multimap<std::string, std::string> scripts;  // the paths of all that were found, by name
};

class LaunchReading {
 public:
  LaunchReading(LaunchContext& shared, std::string file) : context(shared), path(std::move(file)) {}

  // Counts work against the limit, past which it throws InputError.
  void spend(std::size_t bytes);
  // Whether it could be read again many times within that limit.
  bool is_cheap() const;
  // Does `step` one level deeper. Past the limit it throws InputError.
  template <class Step>
  void nested(const PlacedText& at, const Step& step) {
    enter(at);
    step();
    --depth_;
  }

  PlacedText gap(Gap made);
  // `reason` reads after the name.
  PlacedText gap(const std::string& name, const PlacedText& at, const std::string& reason);
  PlacedText unset_variable(const std::string& name, const PlacedText& at);

  // The file that `name` is to the host. Empty if we do not have it.
  std::optional<PlacedText> file(const PlacedText& name, const Host& host);
  // The same for a file with commands, which is then no launch file of its own.
  std::optional<PlacedText> called_file(const PlacedText& name, const Host& host);

  // The nearest folder of the project, from this file's own upwards, that has such a file.
  std::optional<std::string> folder_above_with(const std::string& name) const;
  // The names that a pattern with `*` stands for to the host, in order.
  PlacedWords files_matching(const PlacedText& pattern, const Host& host);

  // The host on which the file itself is run.
  Host own_host() const;

  void add(Launch launch);
  // Records that a server may start here, which cannot be checked.
  void decline(const Unchecked& reason);
  // Asks for the file to be read again for each outcome of a condition on which the text depends.
  void need(const PlacedText& text);

  LaunchContext& context;
  const std::string path;
  std::map<std::string, bool> outcomes;  // that are supposed for conditions, by their text
  bool takes_every_branch = false;
  KubernetesObjects objects;  // of the stream at hand

  std::vector<Launch> launches;
  std::string open_condition;          // the first that was needed
  std::set<std::string> called_files;  // their identities, or the host's names of those it wrote
  std::optional<Unknown> unknown_command;  // the first program or script that could not be told

 private:
  void enter(const PlacedText& at);
  std::string local_file(const PlacedText& name, const Host& host) const;

  std::deque<TextSource> gaps_;
  std::map<std::string, PlacedText> loaded_;
  std::uint64_t work_ = 0;
  int depth_ = 0;
};

}  // namespace kvcontract
