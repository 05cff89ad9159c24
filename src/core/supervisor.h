// A small process between us and a child, which kills the child's descendants when we are gone.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "core/descriptor.h"

namespace kvcontract {

// No handler of ours runs on SIGKILL, and a descendant may leave its process group and its parent.
// The supervisor adopts such orphans, and kills them all when its socket to us closes.
class Supervisor {
 public:
  // The program is words[0], on PATH if it has no slash. Its descriptor i is descriptors[i], or
  // /dev/null for -1. Throws std::system_error if it cannot start.
  Supervisor(const std::vector<std::string>& words, const std::vector<int>& descriptors);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();  // returns once all are dead

  pid_t child() const { return child_; }
  // As waitpid() gives it, and only once. Empty while the child runs.
  std::optional<int> wait_status() const;

 private:
  void release();

  Descriptor socket_;  // receives the child's pid or a negated errno, then its wait status
  pid_t supervisor_ = -1;
  pid_t child_ = -1;
};

}  // namespace kvcontract
