// A process that starts a child and outlives us, only to kill all that descends from that child.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "core/descriptor.h"

namespace kvcontract {

// No handler of ours runs on SIGKILL, and a descendant may leave its process group and its parent.
// The keeper adopts such orphans, and kills them all when its socket to us closes.
class Keeper {
 public:
  // The program is words[0], on PATH if it has no slash. Its descriptor i is descriptors[i], or
  // /dev/null for -1. Throws std::system_error if it cannot start.
  Keeper(const std::vector<std::string>& words, const std::vector<int>& descriptors);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper();  // returns once all are dead

  pid_t child() const { return child_; }
  // As waitpid() gives it, and only once. Empty while the child runs.
  std::optional<int> wait_status() const;

 private:
  void release();

  Descriptor lifeline_;  // it brings the child's id, or minus an errno, and then the wait status
  pid_t keeper_ = -1;
  pid_t child_ = -1;
};

}  // namespace kvcontract
