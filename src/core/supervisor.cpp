#include "core/supervisor.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "core/text.h"

namespace kvcontract {
namespace {

// Starts the child in a process group of its own.
pid_t spawn(const std::vector<std::string>& words, const std::vector<int>& descriptors) {
  const auto count = static_cast<int>(descriptors.size());
  std::vector<Descriptor> copies;  // numbered so that none is overwritten before its turn
  for (const int each : descriptors) {
    copies.emplace_back(each < 0 ? -1 : or_throw(fcntl(each, F_DUPFD_CLOEXEC, count), "fcntl"));
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int number = 0; number < count; ++number) {
    if (copies[number].get() < 0) {
      posix_spawn_file_actions_addopen(&actions, number, "/dev/null", O_RDWR, 0);
    } else {
      posix_spawn_file_actions_adddup2(&actions, copies[number].get(), number);
    }
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  posix_spawnattr_setpgroup(&attributes, 0);

  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  pid_t child = -1;
  const int error = posix_spawnp(&child, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), words[0]);
  return child;
}

void send_number(int socket, int number) { send(socket, &number, sizeof number, MSG_NOSIGNAL); }

// A copy of another supervisor's socket, or of a pipe that we print to, would hold it open.
void close_all_but(int kept) {
  std::vector<int> open;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    open.push_back(static_cast<int>(parse_integer(entry.path().filename().native()).value_or(-1)));
  for (const int number : open) {
    if (number != kept) close(number);
  }
}

void watch(pid_t child, int socket) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  pollfd watched[] = {{socket, POLLIN, 0}, {signalfd(-1, &signals, SFD_NONBLOCK), POLLIN, 0}};
  while (watched[0].revents == 0) {
    for (int status = 0, ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == child) send_number(socket, status);
    }
    poll(watched, 2, -1);
    for (signalfd_siginfo taken{}; read(watched[1].fd, &taken, sizeof taken) > 0;) {
    }
  }
}

// The children of each that dies become the supervisor's, so this goes on until there are none.
void kill_descendants(pid_t child) {
  kill(-child, SIGKILL);
  for (bool any = true; any;) {
    any = false;
    std::ifstream children(fmt::format("/proc/self/task/{}/children", getpid()));
    for (pid_t each = 0; children >> each; any = true) {
      if (kill(each, SIGKILL) != 0) return;  // it runs as another user
      waitpid(each, nullptr, 0);
    }
  }
}

[[noreturn]] void supervise(const std::vector<std::string>& words,
                            const std::vector<int>& descriptors, int socket) {
  setpgid(0, 0);  // a signal to our whole group must leave the supervisor to clean up
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_NAME, "kv-supervisor");
  try {
    const pid_t child = spawn(words, descriptors);
    close_all_but(socket);
    send_number(socket, child);
    watch(child, socket);
    kill_descendants(child);
  } catch (const std::system_error& error) {
    send_number(socket, -error.code().value());
  }
  _exit(0);
}

}  // namespace

Supervisor::Supervisor(const std::vector<std::string>& words, const std::vector<int>& descriptors) {
  {
    auto [ours, supervisors] = socket_pair();
    supervisor_ = or_throw(fork(), "fork");
    if (supervisor_ == 0) supervise(words, descriptors, supervisors.get());
    socket_ = std::move(ours);
  }
  if (recv(socket_.get(), &child_, sizeof child_, MSG_WAITALL) != sizeof child_) child_ = -ECHILD;
  if (child_ > 0) return;
  release();
  throw std::system_error(-child_, std::generic_category(), words[0]);
}

Supervisor::~Supervisor() { release(); }

void Supervisor::release() {
  shutdown(socket_.get(), SHUT_RDWR);
  waitpid(supervisor_, nullptr, 0);
}

std::optional<int> Supervisor::wait_status() const {
  int status = SIGKILL;  // which is how it ends if the supervisor has gone
  if (recv(socket_.get(), &status, sizeof status, MSG_DONTWAIT) < 0) return std::nullopt;
  return status;
}

}  // namespace kvcontract
