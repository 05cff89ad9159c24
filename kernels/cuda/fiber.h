// A function with a stack of its own, which runs until it gives control back.
#pragma once

#include <csetjmp>
#include <cstddef>
#include <memory>

namespace kvcontract::cuda {

class Fiber {
 public:
  // `body` never returns or throws, and keeps nothing on its stack that needs destroying.
  explicit Fiber(void (*body)());

  void resume();   // from outside
  void suspend();  // from inside

 private:
  static void start();

  void (*body_)();
  std::unique_ptr<std::byte[]> stack_;
  bool started_ = false;
  sigjmp_buf inside_;
  sigjmp_buf outside_;
  const void* outer_stack_ = nullptr;
  std::size_t outer_stack_bytes_ = 0;
};

}  // namespace kvcontract::cuda
