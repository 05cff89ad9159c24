// A child process that answers messages.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/supervisor.h"

namespace kvcontract {

// Where the child finds them. A message is its length, as a native uint32, and then its bytes.
inline constexpr int channel_descriptor = 3;
inline constexpr int shared_descriptor = 4;

std::string framed(std::string_view message);

struct Received {
  enum class Kind { message, ended, timed_out };
  Kind kind = Kind::message;
  std::string text;  // the message, or how the child ended, as ending_of() puts it
};

// The child reads nothing on its standard input, and what it prints is kept from ours. It and all
// that it starts are killed when this object goes, or when our process does, even by SIGKILL.
// One thread at a time may use it.
class Process {
 public:
  // The program is words[0], on PATH if it has no slash. `shared` is a descriptor to give it.
  // Throws std::system_error if it cannot start.
  explicit Process(const std::vector<std::string>& words, int shared = -1);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Never waits: what the channel cannot take yet goes during receive().
  void send(std::string_view message);
  // After `timed_out` the child runs on, so one may wait again.
  Received receive(double seconds);

  // The last few kilobytes that it printed since this was last called. They may be any bytes.
  std::string take_printed();

  // Whether a process that descends from the child, other than `except`, is at work: a compiler.
  bool has_busy_descendant(pid_t except) const;

 private:
  void flush();
  void read_channel();
  void read_printed();
  std::optional<std::string> take_message();

  Descriptor channel_;
  Descriptor output_;
  std::optional<Supervisor> supervisor_;
  std::optional<int> wait_status_;
  std::string unsent_;
  std::string unread_;
  std::string printed_;
};

// From waitpid()'s status: "crashed with SIGSEGV (Segmentation fault)", "exited with status 3".
std::string ending_of(int wait_status);

// The end of what a child printed, on one line that is short and safe to show.
std::string last_lines(std::string_view printed, std::size_t most_lines);

}  // namespace kvcontract
