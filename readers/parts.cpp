#include "readers/parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "core/text.h"
#include "readers/formats.h"
#include "readers/limits.h"

namespace kvcontract {
namespace {

std::string normal_path(const std::string& path) {
  return std::filesystem::path(path).lexically_normal();
}

template <class Item>
void move_to_end(std::vector<Item>& from, std::vector<Item>& to) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
  from.clear();
}

class PartGatherer {
 public:
  PartGatherer(std::vector<Document>& documents, std::vector<Unchecked>& unread) : unread_(unread) {
    for (Document& document : documents) given_[normal_path(document.path)] = &document;
    for (const Unchecked& item : unread) refused_.insert(normal_path(item.subject));
  }

  bool absorbed(const Document& document) const { return absorbed_.contains(&document); }

  void gather(Document& whole) {
    const std::filesystem::path folder = std::filesystem::path(whole.path).parent_path();
    const std::string own_path = normal_path(whole.path);
    const std::vector<Value> names = std::exchange(whole.other_parts, {});
    for (const Value& name : names) {
      const std::string path = folder / name.text();
      if (normal_path(path) == own_path) continue;
      std::optional<Document> part = take(path);
      if (!part) {
        whole.other_parts.push_back(name);
        continue;
      }
      whole.named = whole.named || part->named;
      move_to_end(part->weights, whole.weights);
      move_to_end(part->cut_files, whole.cut_files);
      // A split GGUF keeps the model's keys in its first part, whichever part was given.
      if (whole.format == "gguf" && &name == names.data()) {
        whole.keys = part->keys;
        whole.path = part->path;
      }
    }
  }

 private:
  std::optional<Document> take(const std::string& path) {
    if (const auto given = given_.find(normal_path(path)); given != given_.end()) {
      if (!absorbed_.insert(given->second).second) return Document{.named = false};
      return std::move(*given->second);
    }
    std::error_code error;
    if (refused_.contains(normal_path(path)) || !std::filesystem::exists(path, error)) return {};
    try {
      Document part = read_document(Input::open(path));
      part.named = false;
      return part;
    } catch (const InputError& unreadable) {
      unread_.push_back(blocked_by(unreadable));
      return {};
    }
  }

  std::vector<Unchecked>& unread_;
  std::map<std::string, Document*> given_;
  std::set<std::string> refused_;
  std::set<const Document*> absorbed_;
};

}  // namespace

std::vector<Value> numbered_parts(const std::string& path, const Origin& origin) {
  const std::filesystem::path file(path);
  const std::string stem = file.stem();
  const std::size_t of = stem.rfind("-of-");
  const std::size_t dash = of == std::string::npos || of == 0 ? of : stem.rfind('-', of - 1);
  if (dash == std::string::npos || dash == of) return {};
  const std::size_t digits = of - dash - 1;
  const auto number = parse_integer(stem.substr(dash + 1, digits));
  const auto total = parse_integer(stem.substr(of + 4));
  if (!number || !total || *number < 1 || *number > *total ||
      std::cmp_greater(*total, limits::parts)) {
    return {};
  }
  std::vector<Value> names;
  for (std::int64_t part = 1; part <= *total; ++part) {
    names.push_back(Value(fmt::format("{}-{:0{}}{}{}", stem.substr(0, dash), part, digits,
                                      stem.substr(of), file.extension().string()))
                        .from(origin));
  }
  return names;
}

std::vector<Document> gather_parts(std::vector<Document> documents,
                                   std::vector<Unchecked>& unread) {
  PartGatherer gatherer(documents, unread);
  std::vector<Document*> order;
  order.reserve(documents.size());
  for (Document& document : documents) order.push_back(&document);
  // An index holds no weights itself, and knows its parts better than their names do.
  std::stable_partition(order.begin(), order.end(),
                        [](const Document* document) { return document->weights.empty(); });
  for (Document* document : order) {
    if (!gatherer.absorbed(*document)) gatherer.gather(*document);
  }
  std::vector<Document> wholes;
  for (Document& document : documents) {
    if (!gatherer.absorbed(document)) wholes.push_back(std::move(document));
  }
  return wholes;
}

}  // namespace kvcontract
