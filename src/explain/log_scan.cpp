#include "explain/log_scan.h"

#include <re2/re2.h>
#include <re2/set.h>

#include <algorithm>
#include <iterator>
#include <stdexcept>

#include "core/quantity.h"
#include "core/text.h"
#include "explain/log_text.h"
#include "explain/messages.h"

namespace kvcontract {

// The catalogue's messages, then the caller's assertions, then the catalogue's facts.
class LogPatterns {
 public:
  explicit LogPatterns(const std::vector<std::string>& assertions)
      : first_assertion(log_catalogue().messages.size()),
        first_fact(first_assertion + assertions.size()),
        set_(options(), RE2::UNANCHORED) {
    for (const MessagePattern& message : log_catalogue().messages)
      add(message.pattern, !message.is_last_resort);
    for (const std::string& assertion : assertions) add(assertion, true);
    for (const FactPattern& fact : log_catalogue().facts) add(fact.pattern, true);
    compiled_.resize(texts_.size());
    set_.Compile();
  }

  // Those that may occur, in order. It takes one pass, and in most of a log none does.
  std::vector<std::size_t> occurring_in(std::string_view text) const {
    std::vector<int> found;
    RE2::Set::ErrorInfo error{};
    if (!set_.Match({text.data(), text.size()}, &found, &error) && error.kind != RE2::Set::kNoError)
      return members_;
    std::vector<std::size_t> patterns;
    for (const int member : found) patterns.push_back(members_[member]);
    std::sort(patterns.begin(), patterns.end());
    return patterns;
  }

  const RE2& compiled(std::size_t pattern) {
    if (!compiled_[pattern]) compiled_[pattern] = std::make_unique<RE2>(texts_[pattern], options());
    return *compiled_[pattern];
  }

  const std::size_t first_assertion;
  const std::size_t first_fact;

 private:
  static RE2::Options options() {
    RE2::Options options(RE2::Latin1);
    options.set_log_errors(false);
    options.set_max_mem(std::int64_t{96} << 20);
    return options;
  }

  void add(const std::string& pattern, bool is_member) {
    if (is_member) members_.push_back(texts_.size());
    texts_.push_back(pattern);
    if (std::string error; is_member && set_.Add(pattern, &error) < 0)
      throw std::logic_error(error);
  }

  std::vector<std::string> texts_;
  RE2::Set set_;
  std::vector<std::size_t> members_;  // the patterns that are in the set
  std::vector<std::unique_ptr<RE2>> compiled_;
};

namespace {

// Later errors follow from the first, so neither limit loses the one that matters.
constexpr std::size_t most_errors = 12;
constexpr std::size_t most_guesses = 6;
constexpr std::size_t most_hits = 64;  // of one pattern in one piece
constexpr std::size_t most_axes = 16;
constexpr std::size_t most_figures = 6;
constexpr std::size_t most_text_bytes = 1000;
constexpr std::size_t most_paste_bytes = 8192;

// Empty if a size does not fit, or there are too many to be a shape.
Sizes sizes_in(std::string_view text) {
  constexpr std::string_view digits = "-0123456789";
  Sizes sizes;
  for (std::size_t at = 0; (at = text.find_first_of(digits, at)) != std::string_view::npos;) {
    const std::size_t end = text.find_first_not_of(digits, at);
    const auto size = parse_integer(text.substr(at, end - at));
    if (!size || *size < -1 || sizes.size() == most_axes) return {};
    sizes.push_back(*size);
    at = end;
  }
  return sizes;
}

// The last few shapes, and numbers that stand by themselves: not those of names, times, lines and
// a printed config.
std::vector<Sizes> figures_in(std::string_view text) {
  static const RE2 token(
      R"(([\[({] *-?\d+(?: *[,x] *-?\d+)+,? *[\])}])|(?i:line|pid|rank|dim|dimension|axis|index|layer)[ =:]+\d+|)"
      R"(["']\w+["']: *\d+|(\d+(?:x\d+)+\b|\d+)((?:[.:/-]?\w)*)|\w(?:[./:-]?\w)*)",
      RE2::Latin1);
  std::vector<Sizes> figures;
  re2::StringPiece rest(text.data(), text.size());
  for (std::string shape, number, tail;
       RE2::FindAndConsume(&rest, token, &shape, &number, &tail);) {
    const Sizes sizes = sizes_in(tail.empty() ? shape + number : "");
    if (!sizes.empty()) figures.push_back(sizes);
  }
  if (figures.size() > most_figures) figures.erase(figures.begin(), figures.end() - most_figures);
  return figures;
}

class Scanning {
 public:
  Scanning(std::istream& log, const std::string& name, LogPatterns& patterns)
      : text_(log, name), patterns_(patterns) {}

  LogScan run() {
    for (bool is_first = true; scan_.errors.size() < most_errors && text_.next();
         is_first = false) {
      const std::vector<std::size_t> occurring = patterns_.occurring_in(text_.piece());
      const bool had_failed = has_failed_;
      find_errors(occurring);
      find_facts(occurring, had_failed);
      // A paste is the error itself, whatever its words.
      if (is_first && scan_.errors.empty() && text_.piece().size() <= most_paste_bytes)
        try_last_resorts();
    }
    return std::move(scan_);
  }

 private:
  struct Hit {
    std::size_t pattern;
    std::vector<std::string_view> groups;
  };

  const Message* message_of(std::size_t pattern) const {
    return pattern < patterns_.first_assertion ? &log_catalogue().messages[pattern].message
                                               : nullptr;
  }

  std::vector<Hit> hits_of(std::size_t pattern, std::string_view text, std::size_t most) {
    const RE2& compiled = patterns_.compiled(pattern);
    const re2::StringPiece piece(text.data(), text.size());
    std::vector<re2::StringPiece> groups(1 + compiled.NumberOfCapturingGroups());
    std::vector<Hit> hits;
    for (std::size_t at = 0;
         hits.size() < most && compiled.Match(piece, at, piece.size(), RE2::UNANCHORED,
                                              groups.data(), static_cast<int>(groups.size()));
         at = groups[0].end() - piece.begin()) {
      Hit& hit = hits.emplace_back(Hit{pattern});
      for (const auto& group : groups) hit.groups.emplace_back(group.data(), group.size());
    }
    return hits;
  }

  void find_errors(const std::vector<std::size_t>& occurring) {
    std::vector<Hit> hits;
    for (const std::size_t pattern : occurring) {
      const Message* message = message_of(pattern);
      if (pattern >= patterns_.first_fact ||
          (message != nullptr && message->is_guess && scan_.errors.size() >= most_guesses))
        continue;
      std::ranges::move(hits_of(pattern, text_.piece(), most_hits), std::back_inserter(hits));
    }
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

  // A server's log may print several models. The one that counts is the last before the error.
  void find_facts(const std::vector<std::size_t>& occurring, bool had_failed) {
    if (occurring.empty() || occurring.back() < patterns_.first_fact) return;
    std::string_view text = text_.piece();
    const std::size_t before = had_failed ? 0 : has_failed_ ? failure_byte_ : text.size();
    if (const std::size_t start = text.substr(0, before).rfind(log_catalogue().new_model);
        start != std::string_view::npos) {
      std::erase_if(scan_.facts, [](const auto& fact) { return is_model_quantity(fact.first); });
      text = text.substr(start, text.find(log_catalogue().new_model, before) - start);
    }
    for (const std::size_t pattern : occurring) {
      if (pattern < patterns_.first_fact) continue;
      const std::string& quantity = log_catalogue().facts[pattern - patterns_.first_fact].quantity;
      if (scan_.facts.contains(quantity)) continue;
      for (const Hit& hit : hits_of(pattern, text, 1)) {
        if (const auto number = parse_integer(hit.groups[1]); number > 0)
          scan_.facts[quantity] = Value(*number).from(text_.origin(hit.groups[1]));
      }
    }
  }

  void try_last_resorts() {
    for (std::size_t pattern = 0; pattern < patterns_.first_assertion; ++pattern) {
      if (!log_catalogue().messages[pattern].is_last_resort || !scan_.errors.empty()) continue;
      for (const Hit& hit : hits_of(pattern, text_.piece(), most_hits)) add_error({hit});
    }
  }

  std::string_view group(const Hit& hit, const std::string& name) {
    const auto& names = patterns_.compiled(hit.pattern).NamedCapturingGroups();
    return names.contains(name) ? hit.groups[names.at(name)] : std::string_view();
  }

  bool read_message(const Hit& hit, LoggedError& error) {
    const Message& message = *message_of(hit.pattern);
    const std::string_view piece = text_.piece();
    const std::string_view text = hit.groups[0];
    error.left = sizes_in(group(hit, "left"));
    error.right = sizes_in(group(hit, "right"));
    error.figures.clear();
    if (message.is_guess) {
      const auto first = static_cast<std::size_t>(text.data() - piece.data());
      const std::string_view onward = piece.substr(first, most_text_bytes);
      error.figures = figures_in(onward.substr(0, onward.find('\n', text.size())));
    }
    const bool has_sides = !group(hit, "left").empty();
    if (message.kind == Message::Kind::limit) {
      if (has_sides && error.left.empty()) return false;
    } else {
      if (!has_sides && error.figures.size() > 1) {
        error.left = error.figures[error.figures.size() - 2];
        error.right = error.figures.back();
      }
      if (error.left.empty() || error.right.empty() ||
          (message.is_guess && error.left == error.right))
        return false;
    }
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
      if (hit.pattern >= patterns_.first_assertion) {
        error.assertions.push_back(
            {hit.pattern - patterns_.first_assertion, {hit.groups.begin() + 1, hit.groups.end()}});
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
    if (scan_.errors.size() >= (is_guess ? most_guesses : most_errors)) return;
    if (!is_guess && !has_failed_) {
      has_failed_ = true;
      failure_byte_ = static_cast<std::size_t>(text.data() - text_.piece().data());
    }
    error.origin = text_.origin(text);
    error.text = text.substr(0, most_text_bytes);
    error.context = text_.before(text);
    scan_.errors.push_back(std::move(error));
  }

  LogText text_;
  LogPatterns& patterns_;
  LogScan scan_;
  bool has_failed_ = false;       // by an error in known words
  std::size_t failure_byte_ = 0;  // of the first, in its piece
};

}  // namespace

LogScanner::LogScanner(const std::vector<std::string>& assertions)
    : patterns_(std::make_shared<LogPatterns>(assertions)) {}

LogScan LogScanner::scan(std::istream& log, const std::string& name) const {
  return Scanning(log, name, *patterns_).run();
}

}  // namespace kvcontract
