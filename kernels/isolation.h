#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "core/cache_layout.h"

namespace kvcontract {

// The process of a user's kernel. Every array of a call must lie in memory that it shares, and the
// kernel may remember earlier calls.
class Isolation {
 public:
  virtual ~Isolation() = default;

  // That many zero bytes, aligned to the system's pages. Many take memory only once touched.
  virtual std::shared_ptr<std::byte[]> allocate(std::size_t bytes) = 0;
  // Says that the kernel is to see these buffers whole, with the layout's names and shapes.
  virtual void present(const CacheLayout& layout, std::span<void* const> buffers) = 0;

  // The next call is the first that a new process gets.
  virtual void restart() = 0;
  // While this is on, a kernel that has hung gets so little time that a verdict needs confirming.
  virtual void hurry(bool on) = 0;
  // The end of what it printed in its latest call, safe to show.
  virtual std::string printed() const = 0;
};

}  // namespace kvcontract
