// Follows each page that shows commands. A fenced block whose first line ends in `file=NAME` is
// saved under that name, and the commands in a `console` block must print what the page shows.
#include <gtest/gtest.h>

#include <filesystem>

#include "cli/test_run.h"
#include "core/text.h"

namespace kvcontract {
namespace {

class PageFollower {
 public:
  PageFollower() { std::filesystem::copy("fixtures/shortfin", here_.path()); }

  // Returns how many commands it ran.
  int follow(const std::string& path) {
    const Input input = Input::open(path);
    const std::string page = input.read_up_to(0, input.size());
    for (std::size_t at = 0; (at = page.find("\n```", at)) != std::string::npos;) {
      const std::size_t body = page.find('\n', at + 1) + 1;
      const std::size_t end = page.find("\n```", body - 1) + 1;
      follow_block(page.substr(at + 4, body - at - 5), page.substr(body, end - body));
      at = end + 3;
    }
    return command_count_;
  }

 private:
  void follow_block(const std::string& heading, const std::string& body) {
    if (const std::size_t name = heading.find("file="); name != std::string::npos) {
      here_.write(heading.substr(name + 5), body);
    }
    const std::string prompt = "$ kvcontract ";
    for (std::size_t at = 0;
         heading == "console" && (at = body.find(prompt, at)) != std::string::npos;) {
      const std::size_t output = body.find('\n', at) + 1;
      const std::string command = body.substr(at + prompt.size(), output - at - prompt.size() - 1);
      at = body.find(prompt, output);
      const auto words = split(command, ' ');
      EXPECT_EQ(here_.run({words.begin(), words.end()}, false).text,
                body.substr(output, at - output))
          << command;
      ++command_count_;
    }
  }

  Workplace here_;
  int command_count_ = 0;
};

TEST(Docs, ShowWhatTheProgramPrints) {
  int command_count = PageFollower().follow("README.md");
  EXPECT_GT(command_count, 0);
  for (const auto& page : std::filesystem::recursive_directory_iterator("docs")) {
    SCOPED_TRACE(page.path());
    if (page.path().extension() == ".md") command_count += PageFollower().follow(page.path());
  }
  EXPECT_GE(command_count, 6);
}

}  // namespace
}  // namespace kvcontract
