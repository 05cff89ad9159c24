// swapcontext() makes a system call at every switch, and a test makes millions. So a context only
// starts the fiber, and jumps do the rest.
#include "kernels/cuda/fiber.h"

#include <dlfcn.h>
#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

// Null unless AddressSanitizer, which must be told of each change of stack, is linked in.
#pragma weak __sanitizer_start_switch_fiber
#pragma weak __sanitizer_finish_switch_fiber

namespace kvcontract::cuda {
namespace {

constexpr std::size_t fiber_stack_bytes = std::size_t{1} << 17;

// The C library's own. A fortified siglongjmp refuses to change stacks, and AddressSanitizer's
// clears the guards of a whole stack each time, which is slow and hides faults.
const auto plain_jump = reinterpret_cast<void (*)(sigjmp_buf, int)>(dlsym(RTLD_NEXT, "siglongjmp"));

thread_local Fiber* starting_fiber = nullptr;

void before_switch(void** own_frames, const void* new_stack, std::size_t bytes) {
  if (__sanitizer_start_switch_fiber == nullptr) return;
  __sanitizer_start_switch_fiber(own_frames, new_stack, bytes);
}

void after_switch(void* own_frames, const void** old_stack, std::size_t* bytes) {
  if (__sanitizer_finish_switch_fiber == nullptr) return;
  __sanitizer_finish_switch_fiber(own_frames, old_stack, bytes);
}

}  // namespace

Fiber::Fiber(void (*body)()) : body_(body), stack_(new std::byte[fiber_stack_bytes]) {}

void Fiber::start() {
  Fiber& self = *starting_fiber;
  after_switch(nullptr, &self.outer_stack_, &self.outer_stack_bytes_);
  self.body_();
}

void Fiber::resume() {
  void* frames = nullptr;
  if (sigsetjmp(outside_, 0) != 0) return after_switch(frames, nullptr, nullptr);
  before_switch(&frames, stack_.get(), fiber_stack_bytes);
  if (started_) plain_jump(inside_, 1);

  started_ = true;
  starting_fiber = this;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stack_.get();
  context.uc_stack.ss_size = fiber_stack_bytes;
  context.uc_link = nullptr;
  makecontext(&context, start, 0);
  setcontext(&context);
}

void Fiber::suspend() {
  void* frames = nullptr;
  if (sigsetjmp(inside_, 0) != 0) return after_switch(frames, &outer_stack_, &outer_stack_bytes_);
  before_switch(&frames, outer_stack_, outer_stack_bytes_);
  plain_jump(outside_, 1);
}

}  // namespace kvcontract::cuda
