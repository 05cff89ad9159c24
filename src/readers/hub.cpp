#include "readers/hub.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "core/descriptor.h"
#include "core/embedded.h"
#include "core/error.h"
#include "core/text.h"

namespace kvcontract {

std::span<const EmbeddedFile> built_in_hub_reader();

namespace {

// pip puts the program beside the Python that it installed huggingface_hub for, which need not be
// on the PATH.
std::string hub_python() {
  const char* chosen = std::getenv("KVCONTRACT_PYTHON");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  std::error_code error;
  const auto beside =
      std::filesystem::read_symlink("/proc/self/exe", error).replace_filename("python3");
  return !error && std::filesystem::exists(beside, error) ? beside.native() : "python3";
}

// hub_reader.py describes what is sent each way.
class HubProcess {
 public:
  enum class Status : std::uint64_t { done, missing, failed };
  struct Reply {
    Status status;
    std::string text;
  };

  HubProcess() = default;
  HubProcess(const HubProcess&) = delete;
  HubProcess& operator=(const HubProcess&) = delete;
  ~HubProcess() {
    if (child_ == 0) return;
    ::kill(child_, SIGKILL);  // it writes no file, and may be fetching what is no longer wanted
    ::waitpid(child_, nullptr, 0);
  }

  Reply ask(const std::string& request) {
    if (python_.empty()) start();
    std::array<std::uint64_t, 2> head{};
    if (failure_.empty() && send(request + '\0') && receive(head.data(), sizeof head)) {
      Reply reply{Status{head[0]}, std::string(head[1], '\0')};
      if (receive(reply.text.data(), reply.text.size())) return reply;
    }
    if (failure_.empty()) failure_ = fmt::format("{} stopped without an answer", python_);
    return {Status::failed, failure_};
  }

 private:
  void start() {
    python_ = hub_python();
    std::array<int, 2> ends{};
    int error = ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
    if (error == 0) {
      socket_ = Descriptor(ends[0]);
      error = spawn(Descriptor(ends[1]).get());
    }
    if (error == 0) return;
    failure_ = fmt::format(
        "hf:// needs Python with huggingface_hub, and {} cannot be started ({}); set "
        "KVCONTRACT_PYTHON to one that can",
        python_, std::generic_category().message(error));
  }

  int spawn(int childs_end) {
    // -c would let a file in the current folder, which may be a model's, pass for a module.
    std::string script = "import sys; sys.path = list(filter(None, sys.path))\n";
    script += built_in_hub_reader()[0].text;
    std::string flag = "-c";
    std::array<char*, 4> words{python_.data(), flag.data(), script.data(), nullptr};
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, childs_end, STDIN_FILENO);
    // The library's warnings quote signed URLs, and would not pass through our masking.
    ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t child = 0;
    const int error = ::posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    if (error == 0) child_ = child;
    return error;
  }

  bool send(const std::string& bytes) const {
    return ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }

  bool receive(void* out, std::size_t byte_count) const {
    for (std::size_t done = 0; done < byte_count;) {
      const ssize_t got =
          ::recv(socket_.get(), static_cast<char*>(out) + done, byte_count - done, 0);
      if (got <= 0) return false;
      done += got;
    }
    return true;
  }

  std::string python_;
  std::string failure_;
  Descriptor socket_;
  pid_t child_ = 0;
};

HubProcess::Reply ask_hub(std::string_view verb, const std::string& path, std::uint64_t offset = 0,
                          std::uint64_t byte_count = 0) {
  if (path.find('\0') != std::string::npos) return {HubProcess::Status::failed, "it holds a NUL"};
  thread_local HubProcess process;
  return process.ask(fmt::format("{} {} {} {}", verb, offset, byte_count, path));
}

std::string hub_answer(HubProcess::Reply reply, const std::string& path) {
  if (reply.status == HubProcess::Status::done) return std::move(reply.text);
  throw InputError({.file = path}, "cannot be fetched: " + reply.text);
}

HubEntry parse_hub_entry(std::string path, std::string_view size) {
  const std::optional<std::int64_t> bytes = parse_integer(size);
  return {std::move(path), !bytes, static_cast<std::uint64_t>(bytes.value_or(0))};
}

}  // namespace

bool hub_lacks(const std::string& path) {
  return ask_hub("size", path).status == HubProcess::Status::missing;
}

HubEntry hub_entry(const std::string& path) {
  return parse_hub_entry(path, hub_answer(ask_hub("size", path), path));
}

std::vector<HubEntry> hub_entries(const std::string& folder) {
  const std::string listing = hub_answer(ask_hub("list", folder), folder);
  const std::vector<std::string_view> words = split(listing, '/');
  std::vector<HubEntry> entries;
  for (std::size_t at = 0; at + 1 < words.size(); at += 2) {
    entries.push_back(parse_hub_entry(std::filesystem::path(folder) / words[at], words[at + 1]));
  }
  return entries;
}

void read_from_hub(const std::string& path, std::uint64_t offset, std::span<char> out) {
  hub_answer(ask_hub("read", path, offset, out.size()), path).copy(out.data(), out.size());
}

}  // namespace kvcontract
