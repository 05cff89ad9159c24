// Usage: write_manual FOLDER
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "language/library.h"
#include "manual/manual.h"

int main(int argc, char** argv) try {
  using namespace kvcontract;
  if (argc != 2) throw std::invalid_argument("give the folder to write in");
  const std::vector<CommandUsage> usages = command_usages();
  const Manual manual{usages[0], {usages.begin() + 1, usages.end()}, Library().runtime_names()};
  const auto write = [&](const char* name, const std::string& text) {
    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(std::filesystem::path(argv[1]) / name);
    file << text << std::flush;
  };
  write("command-line.md", markdown_page(manual));
  write("kvcontract.man", man_page(manual));
  write("kvcontract.bash", bash_completion(manual));
  write("kvcontract.zsh", zsh_completion(manual));
  write("kvcontract.fish", fish_completion(manual));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "write_manual: " << error.what() << '\n';
  return 1;
}
