#include "readers/hub.h"

#include <fmt/core.h>

#include <filesystem>
#include <limits>
#include <system_error>

#include "core/embedded.h"
#include "core/error.h"
#include "core/python.h"
#include "core/text.h"

namespace kvcontract {

std::span<const EmbeddedFile> built_in_hub_reader();

namespace {

// hub_reader.py describes the messages. What it prints is never shown, as the library's warnings
// quote signed URLs.
class HubProcess {
 public:
  enum class Status : char { done, missing, failed };
  struct Reply {
    Status status;
    std::string text;
  };

  HubProcess() : python_(find_python(DefaultPython::beside_program)) {
    try {
      process_ = start_python(python_, built_in_hub_reader()[0].text);
    } catch (const std::system_error& error) {
      failure_ = fmt::format(
          "hf:// needs Python with huggingface_hub, and {} cannot be started ({}); set "
          "KVCONTRACT_PYTHON to one that can",
          python_, error.code().message());
    }
  }

  Reply ask(const std::string& request) {
    if (!failure_.empty()) return {Status::failed, failure_};
    process_->send(request);
    // The library has timeouts of its own.
    const Received reply = process_->receive(std::numeric_limits<double>::infinity());
    if (reply.kind == Received::Kind::message && !reply.text.empty())
      return {Status{reply.text[0]}, reply.text.substr(1)};
    failure_ = fmt::format("{} stopped without an answer", python_);
    return {Status::failed, failure_};
  }

 private:
  std::string python_;
  std::string failure_;
  std::unique_ptr<Process> process_;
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
