// Which commands and images start which runtime, as the contracts say.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "language/launch_rules.h"
#include "language/library.h"
#include "launch/host.h"
#include "resolve/flag_syntax.h"

namespace kvcontract {

class LaunchReading;

// "registry:5000/org/name:tag@digest"
struct ImageName {
  explicit ImageName(const PlacedText& image);

  PlacedText repository;
  PlacedText tag;
  bool has_digest = false;
};

struct Server {
  const Runtime* runtime = nullptr;
  LaunchRules rules;
  std::unique_ptr<FlagSyntax> syntax;  // of all its releases, once it is needed
};

class Servers {
 public:
  // `asked` is the value of --runtime, and may be empty. No contract is read until one is needed.
  Servers(const Library& library, std::string asked)
      : library_(library), asked_(std::move(asked)) {}

  // How many of the first words are a command that starts a runtime; 0 if they are none.
  std::size_t launcher_length(std::span<const PlacedText> words);
  // Adds a launch to the reading, if the command is one.
  bool start(const Command& command, const Host& host, LaunchReading& reading);

  // Null if no contract lists it.
  const ImageRules* image(const PlacedText& name);
  const ImageRules* image_of_model_format(const std::string& format);
  const ControllerRules* controller(const std::string& kind);
  // The runtime of which the words have a telling flag. Null if there is none.
  const Server* told_by(const PlacedWords& words);
  // The same for all the arguments of an unknown image, where less is enough to tell.
  const Server* told_by(const PlacedWords& arguments, const PlacedText& image);
  // Whether the user, or the image's name, says that it has that runtime.
  bool is_likely_in(const Server& server, const PlacedText& image) const;

  // Whether the image is a runtime's, or is named after one.
  bool may_serve(const PlacedText& image);

  bool is_mentioned_in(std::string_view text);
  // The first line of the text that starts a server if something runs it, from its command on.
  std::optional<PlacedText> command_in(const PlacedText& text);

 private:
  struct Match {
    Server* server = nullptr;
    const std::string* launcher = nullptr;
    std::size_t length = 0;
  };

  std::vector<Server>& all();
  Match match(std::span<const PlacedText> words);
  std::vector<Word> variables_for(Server& server, const Command& command, const ImageRules* own,
                                  LaunchReading& reading);

  const Library& library_;
  std::string asked_;
  std::optional<std::vector<Server>> all_;
};

}  // namespace kvcontract
