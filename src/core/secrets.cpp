#include "core/secrets.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/lists.h"
#include "core/text.h"
#include "core/utf8.h"

namespace kvcontract {
namespace {

// A shorter one could as well be a size or a word of our own.
constexpr std::size_t least_learnt_bytes = 6;
constexpr std::size_t least_issued_bytes = 20;
constexpr std::size_t least_random_bytes = 16;
constexpr std::size_t most_credential_bytes = 256;
constexpr std::size_t most_assigning_bytes = 4096;  // each reference searches all of the text

constexpr std::string_view issued_prefixes[] = {"AIza", "AKIA",   "ASIA", "eyJ",         "gho_",
                                                "ghp_", "ghs_",   "ghu_", "github_pat_", "glpat-",
                                                "hf_",  "nvapi-", "sk-",  "xoxb-",       "xoxp-"};
constexpr std::string_view secret_nouns[] = {
    "apikey", "apikeys",    "authorization", "cookie",   "credential", "credentials",
    "hft",    "passphrase", "passwd",        "password", "secret",     "secrets"};
// Models have keys and tokens too, so those nouns count only after one of these.
constexpr std::string_view secret_owners[] = {
    "access",       "account",     "admin",     "api",    "auth",     "bearer",  "client",
    "encryption",   "gh",          "github",    "hf",     "hub",      "license", "master",
    "private",      "refresh",     "sas",       "secret", "security", "session", "signing",
    "subscription", "huggingface", "anthropic", "openai", "wandb"};

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_alphanumeric(char c) { return is_lower(c) || is_upper(c) || (c >= '0' && c <= '9'); }
bool is_name_byte(char c) { return is_alphanumeric(c) || c == '_' || c == '-'; }

// "--api-key", "HF_TOKEN" and "apiKey" each give their last two words.
std::pair<std::string, std::string> last_words(std::string_view name) {
  const auto take_last = [&] {
    while (!name.empty() && !is_alphanumeric(name.back())) name.remove_suffix(1);
    std::size_t start = name.empty() ? 0 : name.size() - 1;
    while (start > 0 && is_alphanumeric(name[start - 1]) &&
           !(is_lower(name[start - 1]) && is_upper(name[start])))
      --start;
    return in_lower_case(std::string(std::exchange(name, name.substr(0, start)).substr(start)));
  };
  std::string last = take_last();
  return {take_last(), std::move(last)};
}

bool is_owned_key(std::string_view owner, std::string_view noun) {
  return (noun == "key" || noun == "keys" || noun == "token") && contains(secret_owners, owner);
}

// What follows the name in `--api-keyABC`; empty if this is no such word.
std::string_view joined_secret(std::string_view word) {
  if (!word.starts_with("--")) return {};
  for (const std::string_view name :
       {"api-key", "api_key", "apikey", "hf-token", "hf_token", "password"}) {
    const std::size_t at = word.find(name);
    if (at == word.npos) continue;
    const std::string_view rest = word.substr(at + name.size());
    if (rest.size() >= least_learnt_bytes && is_alphanumeric(rest[0]) && !rest.starts_with("izer"))
      return rest;
  }
  return {};
}

// Names change seldom between digits, small letters and capitals, and random text does so often.
bool is_random(std::string_view run) {
  std::size_t changes = 0;
  for (std::size_t at = 1; at < run.size(); ++at) {
    const auto is_letter = [&](std::size_t each) {
      return is_lower(run[each]) || is_upper(run[each]);
    };
    if (is_letter(at - 1) != is_letter(at) || (is_lower(run[at - 1]) && is_upper(run[at])))
      ++changes;
  }
  return run.size() >= least_random_bytes && 10 * changes >= 3 * run.size();
}

// Clears the marks of each word that is the path of a file or folder, which a report must name.
void spare_paths(std::string_view text, std::vector<bool>& is_secret) {
  const auto spare = [&](std::size_t first, std::size_t end) {
    const auto marks = is_secret.begin() + static_cast<std::ptrdiff_t>(first);
    const auto marks_end = marks + static_cast<std::ptrdiff_t>(end - first);
    std::error_code absent;
    if (std::find(marks, marks_end, true) != marks_end &&
        std::filesystem::exists(text.substr(first, end - first), absent))
      std::fill(marks, marks_end, false);
  };
  spare(0, text.size());
  for (std::size_t first = 0, end = 0; first < text.size(); first = end + 1) {
    end = std::min(text.find_first_of(" \t\n\"'`,;:=()", first), text.size());
    spare(first, end);
  }
}

// A service's token has a known start, and then a long run of letters and digits.
bool is_issued(std::string_view word) {
  const auto starts = [&](std::string_view prefix) { return word.starts_with(prefix); };
  return word.size() >= least_issued_bytes && std::ranges::any_of(issued_prefixes, starts) &&
         (std::ranges::any_of(word, is_upper) ||
          word.find_first_of("-_", 8) == std::string_view::npos);
}

class SecretFinder {
 public:
  explicit SecretFinder(std::string_view text) : text_(text) {}

  struct Found {                           // views into the text
    std::vector<std::string_view> marked;  // by a name, or a place in a URL
    std::vector<std::string_view> issued;
  };

  Found find() {
    while (at_ < text_.size()) {
      const std::size_t start = at_;
      while (at_ < text_.size() && is_name_byte(text_[at_])) ++at_;
      if (at_ == start) {
        ++at_;
      } else {
        after_word(text_.substr(start, at_ - start));
      }
    }
    return std::move(found_);
  }

 private:
  std::string_view rest() const { return text_.substr(at_); }
  bool is_at(std::string_view bytes) const {
    return at_ < text_.size() && bytes.find(text_[at_]) != std::string_view::npos;
  }
  bool skip(std::string_view bytes) {
    const std::size_t start = at_;
    while (is_at(bytes)) ++at_;
    return at_ > start;
  }
  std::string_view up_to(std::string_view ends) const {
    return rest().substr(0, rest().find_first_of(ends));
  }
  // Only so much of the next word, as it may be looked at again.
  std::string_view near_word() const {
    const std::string_view near = rest().substr(0, most_credential_bytes);
    return near.substr(0, near.find_first_of(" \t\n\"'`"));
  }
  void take(std::string_view secret) {
    if (!secret.empty()) found_.marked.push_back(secret);
    at_ += secret.size();
  }

  void after_word(std::string_view word) {
    const std::string_view before = text_.substr(0, at_ - word.size());
    const std::string_view last_word = std::exchange(last_word_, word);
    if (rest().starts_with("://")) return in_url(word);
    if (is_issued(word)) {
      at_ -= word.size();
      found_.issued.push_back(up_to(word.starts_with("eyJ") ? " \t\n\"'`,)" : " \t\n\"'`,).:/"));
      at_ += found_.issued.back().size();
      return;
    }
    // A query, of a URL that has lost its start.
    const std::string_view hidden =
        before.ends_with('?') && is_at("=") ? word : joined_secret(word);
    if (!hidden.empty()) {
      at_ -= hidden.size();
      return take(up_to(" \t\n\"'`<>"));
    }
    if (last_word == "name" && is_secret_name(word) && after_name()) return;
    if (!is_at(" \t=:\"'\\")) return;
    if (word == "Bearer" || word == "bearer" || word == "BEARER") {
      if (skip(" ")) take(up_to(" \t\n\"'`,"));
    } else if (word == "-u" || word == "--user" || word == "--proxy-user") {
      after_user();
    } else if (is_secret_name(word)) {
      word.starts_with('-') ? after_flag() : after_key(before);
    } else if (const std::string noun = last_words(word).second;
               (is_at("=") && (noun == "sig" || noun == "signature")) ||
               (before.ends_with(' ') && before.substr(0, before.size() - 1).ends_with(last_word) &&
                is_owned_key(last_words(last_word).second, noun))) {
      after_key(before);
    }
  }

  // `{name: HF_TOKEN, value: A}`, as Kubernetes has it. Returns whether it was that.
  bool after_name() {
    const std::size_t start = at_;
    skip("\\\"', \t");
    if (rest().starts_with("value")) at_ += 5;
    skip("\\\"'");
    if (at_ == start || !skip(":")) {
      at_ = start;
      return false;
    }
    skip(" \t");
    take_value(" \t\n,}");
    return true;
  }

  // `curl -u me:A`
  void after_user() {
    skip("\\\"' \t=,");
    const std::size_t colon = near_word().find(':');
    if (colon == std::string_view::npos || rest().substr(colon).starts_with("://")) return;
    at_ += colon + 1;
    take_value(" \t\n\"'`");
  }

  // Its user and password, and its query, which is where a signature goes.
  void in_url(std::string_view scheme) {
    at_ += 3;
    if (scheme == "hf") return;
    const std::string_view host = up_to("/ \t\n\"'");
    if (const std::size_t sign = host.rfind('@'); sign != std::string_view::npos)
      take(host.substr(0, sign));
    // A password may hold a slash. In a web address, digits there are rather a port.
    else if (const std::size_t colon = host.find(':'), last = near_word().rfind('@');
             colon != host.npos && last != host.npos &&
             !(scheme.starts_with("http") && parse_integer(host.substr(colon + 1))))
      take(rest().substr(0, last));
    const std::size_t path_bytes = up_to("?: \t\n\"'").size();
    if (rest().substr(path_bytes).starts_with(':')) {  // a port, or the start of another URL
      at_ += path_bytes + 1;
      at_ += up_to("?: \t\n\"'").size();
    } else {
      at_ += path_bytes;
    }
    if (skip("?")) take(up_to(" \t\n\"'`<>"));
  }

  // The value that starts here, in quotes or up to one of `ends`.
  void take_value(std::string_view ends) {
    skip("\\");
    if (rest().starts_with("b'")) ++at_;  // Python's bytes
    if (!is_at("\"'")) {
      const std::string_view word = up_to(ends);
      constexpr std::string_view plain[] = {"None", "null", "true", "false", "True", "False"};
      const bool is_count = word.size() < least_learnt_bytes && parse_integer(word);
      if (is_count || contains(plain, word)) {
        at_ += word.size();
      } else {
        take(word);
      }
      return;
    }
    const char quote = text_[at_++];
    std::size_t size = 0;
    while (size < rest().size() && rest()[size] != quote && rest()[size] != '\n')
      size += rest()[size] == '\\' && !rest().substr(size).starts_with("\\\" ") ? 2 : 1;
    take(rest().substr(0, size));
    if (at_ < text_.size()) ++at_;
  }

  // `--api-key A B`, `--api-key=A`, or `"--api-key", "A"`.
  void after_flag() {
    skip("\\\"'");
    skip(" \t=,");
    if (!rest().starts_with("--")) take_value(" \t\n\"'`");
    while (skip(" \t,")) {
      const std::string_view next = rest().substr(is_at("\"'") ? 1 : 0);
      const std::string_view word = next.substr(0, next.find_first_of(" \t\n\"'`"));
      const bool is_variable = word.find('_') < word.find('=') && word.find('=') + 2 < word.size();
      const bool is_prose = !is_at("\"'") && std::ranges::all_of(word, is_lower);
      if (word.starts_with('-') || is_prose || (is_variable && word.find('=') != word.npos)) return;
      take_value(" \t\n\"'`");
    }
  }

  // `api_key=A`, `"api_key": "A"`, `api-key: [A, B]`, `Authorization: Basic A`, `('api-key', 'A')`
  // or `API key provided: A`.
  void after_key(std::string_view before) {
    const bool is_quoted = skip("\\\"'");
    before = before.substr(0, before.find_last_not_of("\\\"'b") + 1);
    const bool starts_pair = is_quoted && (before.ends_with('(') || before.ends_with('['));
    skip(" \t");
    for (const std::string_view verb :
         {"given:", "is:", "provided:", "supplied:", "used:", "was:"}) {
      if (rest().starts_with(verb)) at_ += verb.size() - 1;
    }
    if (!skip(starts_pair ? "=:," : "=:")) return;
    skip(" \t");
    if (skip("[")) {
      do {
        skip(" \t");
        take_value(" \t\n,]");
      } while (skip(","));
      return;
    }
    for (const std::string_view scheme :
         {"Basic ", "Bearer ", "Token ", "basic ", "bearer ", "token "}) {
      if (rest().starts_with(scheme)) at_ += scheme.size();
    }
    take_value(" \t\n\"'`");
  }

  std::string_view text_;
  std::size_t at_ = 0;
  std::string_view last_word_;
  Found found_;
};

// For a secret that is `$NAME`, the A of `NAME=A` in the same text. Empty if there is none.
std::string_view value_behind(std::string_view reference, std::string_view text) {
  if (!reference.starts_with('$') || text.size() > most_assigning_bytes) return {};
  reference.remove_prefix(reference.starts_with("${") ? 2 : 1);
  const std::string start =
      std::string(reference.begin(), std::ranges::find_if_not(reference, is_name_byte)) + '=';
  const std::size_t at = start.size() > 1 ? text.find(start) : text.npos;
  if (at == text.npos) return {};
  const std::string_view rest = text.substr(at + start.size());
  if (rest.starts_with('"') || rest.starts_with('\''))
    return rest.substr(1, rest.find(rest[0], 1) - 1);
  return rest.substr(0, rest.find_first_of(" \t\n;"));
}

void append_masked(std::string_view text, const std::vector<bool>& is_secret, std::size_t first,
                   std::size_t end, std::string& out) {
  for (std::size_t byte = first; byte < end; ++byte) {
    if (!is_secret[byte]) {
      out += text[byte];
    } else if (!continues_code_point(text[byte])) {
      out += '*';
    }
  }
}

}  // namespace

bool is_secret_name(std::string_view name) {
  const auto [owner, noun] = last_words(name);
  if (contains(secret_nouns, noun) || is_owned_key(owner, noun)) return true;
  for (const std::string_view ending : {"apikey", "passwd", "password"}) {
    if (noun.ends_with(ending)) return true;
  }
  const bool is_variable = !owner.empty() && std::ranges::none_of(name, is_lower);
  if (noun == "pass" || noun == "pwd") return is_variable || owner == "db";
  return noun == "token" ? is_variable || owner.empty()
                         : is_variable && (noun == "key" || noun == "keys");
}

void Secrets::learn_from(std::string_view text) {
  auto [secrets, issued] = SecretFinder(text).find();
  secrets.insert(secrets.end(), issued.begin(), issued.end());
  for (const std::string_view secret : secrets) {
    if (secret.size() >= least_learnt_bytes) add_once(learnt_, secret);
  }
}

std::vector<bool> Secrets::secret_bytes(std::string_view text) const {
  auto [marked, unmarked] = SecretFinder(text).find();
  for (const std::string& secret : learnt_) {
    for (std::size_t at = 0; (at = text.find(secret, at)) != text.npos; at += secret.size())
      unmarked.push_back(text.substr(at, secret.size()));
  }
  for (const std::string_view secret : std::vector(marked)) {
    if (const std::string_view value = value_behind(secret, text); !value.empty())
      marked.push_back(value);
  }
  if (marked.empty() && unmarked.empty()) return {};
  std::vector<bool> is_secret(text.size());
  const auto mark = [&](std::string_view secret) {
    std::fill_n(is_secret.begin() + (secret.data() - text.data()), secret.size(), true);
  };
  std::ranges::for_each(unmarked, mark);
  spare_paths(text, is_secret);
  std::ranges::for_each(marked, mark);
  return is_secret;
}

std::string Secrets::masked(std::string_view text) const {
  const std::vector<bool> is_secret = secret_bytes(text);
  if (is_secret.empty()) return std::string(text);
  std::string out;
  append_masked(text, is_secret, 0, text.size(), out);
  return out;
}

TextSpan Secrets::masked(const TextSpan& span) const {
  const std::string& line = *span.line_text;
  std::vector<bool> is_secret = secret_bytes(line);
  const std::size_t first = std::min(span.first_byte, line.size());
  const std::size_t end = std::min(first + span.byte_count, line.size());
  // A span of several words, as of a log's line, may hold a secret that nothing marks.
  const bool is_prose = line.find(' ', first) < end;
  for (std::size_t start = first, stop = first; is_prose && start < end; start = ++stop) {
    while (stop < end && is_alphanumeric(line[stop])) ++stop;
    if (!is_random(std::string_view(line).substr(start, stop - start))) continue;
    is_secret.resize(line.size());
    std::fill_n(is_secret.begin() + static_cast<std::ptrdiff_t>(start), stop - start, true);
  }
  if (is_secret.empty()) return span;
  TextSpan out{.line = span.line};
  std::string text;
  append_masked(line, is_secret, 0, first, text);
  out.first_byte = text.size();
  append_masked(line, is_secret, first, end, text);
  out.byte_count = text.size() - out.first_byte;
  append_masked(line, is_secret, end, line.size(), text);
  out.line_text = std::make_shared<const std::string>(std::move(text));
  return out;
}

}  // namespace kvcontract
