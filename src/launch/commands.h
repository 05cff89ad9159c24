// Follows a command through the programs that run other programs, to any server that it starts.
#pragma once

#include "launch/reading.h"

namespace kvcontract {

// A command that installs, downloads or joins a cluster changes the host.
void follow_command(const Command& command, Host& host, LaunchReading& reading);

// The command gives $0, the arguments and the variables.
void run_script(const PlacedText& text, const Command& command, Host& host, LaunchReading& reading);

// Without its folder.
std::string program_of(const PlacedText& word);
// It only speaks of a command, as `echo` does, or a library's `log_info`.
bool is_speaker(const std::string& program);
bool is_shell(const PlacedText& program);

// Whether a file's name or first line says that it is a shell script.
bool is_script(const std::string& path, std::string_view head);

// The value of `--name VALUE` or `--name=VALUE` at `at`, which is moved to its last word.
std::optional<PlacedText> option_value(const PlacedWords& words, std::size_t& at,
                                       std::initializer_list<std::string_view> names);

}  // namespace kvcontract
