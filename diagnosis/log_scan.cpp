#include "diagnosis/log_scan.h"

#include <re2/re2.h>
#include <re2/set.h>

#include <algorithm>
#include <memory>
#include <numeric>
#include <stdexcept>

#include "core/text.h"
#include "diagnosis/data.h"
#include "diagnosis/log_text.h"

namespace kvcontract {
namespace {

// Later errors follow from the first, so neither limit loses the one that matters.
constexpr std::size_t most_errors = 12;
constexpr int most_hits = 64;  // of one pattern in one piece
constexpr std::size_t most_axes = 16;

struct Catalogue {
  std::vector<Message> messages;
  std::vector<std::string> patterns;  // of the messages, and then of the facts
  std::vector<std::string> fact_quantities;
};

std::string expanded_pattern(std::string text) {
  const std::string sizes =
      R"((?:torch\.Size\()?[\[({] *-?\d+(?: *[,x] *-?\d+)*,? *[\])}]\)?|-?\d+(?:(?: ?x +|x|, *)\d+)*)";
  RE2::GlobalReplace(&text, "(^|[^P])<(left|right)>", R"(\1(?P<\2>SIZES))");
  RE2::GlobalReplace(&text, "<name>", R"(['"]?(?P<name>[\\w.{}/-]*\\w)['"]?)");
  for (std::size_t at = 0; (at = text.find("SIZES", at)) != std::string::npos;)
    text.replace(at, 5, sizes);
  return text;
}

const Catalogue& catalogue() {
  static const Catalogue known = [] {
    const Table root = diagnosis_data("messages.toml");
    Catalogue read;
    for (const auto& [id, value] : root.members("messages")) {
      const Table table(value);
      table.allow({"text", "kind", "sides", "data", "is_guess", "value"});
      const int kind = table.choice(
          "kind", {"equal", "broadcast", "reshape", "product", "parts", "index", "limit"});
      Message& message = read.messages.emplace_back(
          Message{id, static_cast<Message::Kind>(kind), table.texts("sides"),
                  static_cast<Message::Side>(table.choice("data", {"neither", "left", "right"})),
                  table.flag("is_guess"), parse_expression(table["value"])});
      if (message.kind == Message::Kind::reshape) {
        message.sides = {"the new shape", "the tensor"};
        message.data = Message::Side::right;
      }
      if (message.sides.empty()) message.sides = {"the first", "the second"};
      read.patterns.push_back(expanded_pattern(table.text("text")));
    }
    for (const auto& [quantity, ignored] : root.members("facts")) {
      for (const std::string& pattern : Table(root["facts"]).texts(quantity)) {
        read.patterns.push_back(pattern);
        read.fact_quantities.push_back(quantity);
      }
    }
    return read;
  }();
  return known;
}

RE2::Options pattern_options() {
  RE2::Options options;
  options.set_encoding(RE2::Options::EncodingLatin1);
  options.set_log_errors(false);
  options.set_max_mem(std::int64_t{96} << 20);
  return options;
}

// Empty if a size does not fit, or there are too many to be a shape.
std::vector<std::int64_t> sizes_in(std::string_view text) {
  constexpr std::string_view digits = "-0123456789";
  std::vector<std::int64_t> sizes;
  for (std::size_t at = 0; (at = text.find_first_of(digits, at)) != std::string_view::npos;) {
    const std::size_t end = text.find_first_not_of(digits, at);
    const auto size = parse_integer(text.substr(at, end - at));
    if (!size || *size < -1 || sizes.size() == most_axes) return {};
    sizes.push_back(*size);
    at = end;
  }
  return sizes;
}

class LogScanner {
 public:
  LogScanner(std::istream& log, const std::string& name, const std::vector<std::string>& assertions)
      : text_(log, name),
        patterns_(catalogue().patterns),
        set_(pattern_options(), RE2::UNANCHORED) {
    patterns_.insert(patterns_.end(), assertions.begin(), assertions.end());
    compiled_.resize(patterns_.size());
    for (const std::string& pattern : patterns_) {
      std::string error;
      if (set_.Add(pattern, &error) < 0) throw std::logic_error(error);
    }
    set_.Compile();
  }

  LogScan scan() {
    while (scan_.errors.size() < most_errors && text_.next()) {
      std::vector<Hit> hits;
      for (const int pattern : patterns_in_piece()) find_hits(pattern, hits);
      std::stable_sort(hits.begin(), hits.end(), [](const Hit& a, const Hit& b) {
        return a.groups[0].end() < b.groups[0].end();
      });
      // Hits that overlap are readings of one error.
      for (auto first = hits.begin(); first != hits.end();) {
        const char* end = first->groups[0].end();
        const auto rest = std::stable_partition(
            first, hits.end(), [&](const Hit& hit) { return hit.groups[0].begin() < end; });
        add_error({first, rest});
        first = rest;
      }
    }
    return std::move(scan_);
  }

 private:
  struct Hit {
    std::size_t pattern;
    std::vector<std::string_view> groups;
  };

  // One pass finds which patterns occur at all, and in most pieces none does.
  std::vector<int> patterns_in_piece() const {
    std::vector<int> found;
    RE2::Set::ErrorInfo error{};
    const re2::StringPiece piece(text_.piece().data(), text_.piece().size());
    if (!set_.Match(piece, &found, &error) && error.kind != RE2::Set::kNoError) {
      found.resize(patterns_.size());
      std::iota(found.begin(), found.end(), 0);
    }
    std::sort(found.begin(), found.end());
    return found;
  }

  const RE2& compiled(std::size_t pattern) {
    if (!compiled_[pattern])
      compiled_[pattern] = std::make_unique<RE2>(patterns_[pattern], pattern_options());
    return *compiled_[pattern];
  }

  void find_hits(std::size_t pattern, std::vector<Hit>& hits) {
    const std::size_t message_count = catalogue().messages.size();
    const bool is_fact = pattern >= message_count && pattern < catalogue().patterns.size();
    const std::string quantity =
        is_fact ? catalogue().fact_quantities[pattern - message_count] : "";
    if (scan_.facts.contains(quantity)) return;

    const re2::StringPiece piece(text_.piece().data(), text_.piece().size());
    std::vector<re2::StringPiece> groups(1 + compiled(pattern).NumberOfCapturingGroups());
    std::size_t at = 0;
    for (int count = 0; count < most_hits &&
                        compiled(pattern).Match(piece, at, piece.size(), RE2::UNANCHORED,
                                                groups.data(), static_cast<int>(groups.size()));
         ++count) {
      Hit hit{pattern};
      for (const auto& group : groups) hit.groups.emplace_back(group.data(), group.size());
      at = groups[0].end() - piece.begin();
      if (!is_fact) {
        hits.push_back(hit);
      } else if (const auto number = parse_integer(hit.groups[1]); number > 0) {
        scan_.facts[quantity] = Value(*number).from(text_.origin(hit.groups[1]));
        return;
      }
    }
  }

  std::string_view group(const Hit& hit, const std::string& name) {
    const auto& names = compiled(hit.pattern).NamedCapturingGroups();
    return names.contains(name) ? hit.groups[names.at(name)] : std::string_view();
  }

  bool read_message(const Hit& hit, LoggedError& error) {
    const Message& message = catalogue().messages[hit.pattern];
    error.left = sizes_in(group(hit, "left"));
    error.right = sizes_in(group(hit, "right"));
    if (error.left.empty() || (error.right.empty() && message.kind != Message::Kind::limit))
      return false;
    if (message.is_guess && error.left == error.right) return false;
    error.message = &message;
    error.tensor_name = group(hit, "name");
    return true;
  }

  void add_error(std::vector<Hit> readings) {
    std::stable_sort(readings.begin(), readings.end(),
                     [](const Hit& a, const Hit& b) { return a.pattern < b.pattern; });
    LoggedError error;
    std::string_view text;
    for (const Hit& hit : readings) {
      if (hit.pattern >= catalogue().patterns.size()) {
        error.assertions.push_back({hit.pattern - catalogue().patterns.size(),
                                    {hit.groups.begin() + 1, hit.groups.end()}});
        if (error.message == nullptr || error.message->is_guess) text = hit.groups[0];
      } else if (error.message == nullptr && read_message(hit, error)) {
        text = hit.groups[0];
      }
    }
    if (text.empty()) return;
    // Every rank and every layer repeats an error, with the same numbers.
    for (LoggedError& earlier : scan_.errors) {
      const bool is_same = error.message == nullptr
                               ? earlier.text == text
                               : earlier.message == error.message && earlier.left == error.left &&
                                     earlier.right == error.right;
      if (!is_same) continue;
      ++earlier.repeats;
      return;
    }
    const bool is_guess = error.assertions.empty() && error.message->is_guess;
    // Guesses must not crowd out what is known.
    if (scan_.errors.size() >= (is_guess ? most_errors / 2 : most_errors)) return;
    error.origin = text_.origin(text);
    error.text = text.substr(0, 1000);
    error.context = text_.before(text);
    scan_.errors.push_back(std::move(error));
  }

  LogText text_;
  std::vector<std::string> patterns_;
  RE2::Set set_;
  std::vector<std::unique_ptr<RE2>> compiled_;
  LogScan scan_;
};

}  // namespace

LogScan scan_log(std::istream& log, const std::string& name,
                 const std::vector<std::string>& assertions) {
  return LogScanner(log, name, assertions).scan();
}

std::string pattern_of_text(std::string_view text) {
  std::string plain(text);
  std::erase(plain, '`');
  std::string pattern = RE2::QuoteMeta(plain);
  RE2::GlobalReplace(&pattern, R"((\\[ \n])+)", " +");
  return pattern;
}

}  // namespace kvcontract
