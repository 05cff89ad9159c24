#include "diagnosis/ranking.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <tuple>

#include "contracts/functions.h"

namespace kvcontract {
namespace {

constexpr std::size_t most_readings = 3;
constexpr std::size_t traceback_tail_bytes = 400;
constexpr std::int64_t guessed_degrees[] = {2, 4, 8};

// Less is better in each.
struct Doubt {
  enum Match { exact, open_ended, scaled };
  Match match = exact;
  bool guesses_shards = false;
  bool is_unnamed = false;
  bool is_supposed = false;  // a confusion, where a broken limit is there for certain
  bool is_untraced = false;  // the traceback does not mention such a tensor
  bool blames_data = false;

  auto rank() const {
    return std::tuple(match == scaled, guesses_shards, match, is_unnamed, is_supposed, is_untraced,
                      blames_data);
  }
  // Where the log shows several ranks, shards are no wild guess.
  bool is_rival_of(const Doubt& best, bool shows_ranks) const {
    return match == best.match && is_unnamed == best.is_unnamed &&
           (shows_ranks || guesses_shards == best.guesses_shards);
  }
};

struct Candidate {
  Reading reading;
  Doubt doubt;
  Clash clash;
};

bool name_matches(const std::string& name, const std::string& pattern) {
  return !name.empty() && !pattern.empty() && RE2::PartialMatch(name, pattern);
}

void add_factor(Product& product, std::int64_t size, const std::string& unit) {
  if (size != 1) product.factors.insert(product.factors.begin(), {.unit = unit, .size = size});
}

class Ranker {
 public:
  Ranker(const LoggedError& error, const LayerSizes& layers)
      : error_(error), layers_(layers), clashes_(clashes_in(error)) {
    name_ = error.tensor_name;
    // A message that we do not know may still name its tensor.
    if (name_.empty())
      RE2::PartialMatch(error.origin.span->line_text->substr(0, 2000),
                        R"(((?:\w+\.)+\d+\.[A-Za-z][\w.]*\w))", &name_);
    if (std::int64_t layer = 0;
        RE2::PartialMatch(name_, R"([._](\d+)[._])", &layer) && layer < std::ssize(layers))
      layer_ = layer;
    traceback_ = error.context.substr(error.context.size() -
                                      std::min(error.context.size(), traceback_tail_bytes));
  }

  std::vector<Reading> rank() {
    if (clashes_.empty() || name_matches(name_, unrelated_tensor_names())) return {};
    const Size stated_shards = whole_number(Value(layers_[0])["tensor_parallel"]);
    try_pairs(size_pairs(layers_, stated_shards.value_or(1)), stated_shards.value_or(1), 0);
    if (stated_shards > 1) try_pairs(size_pairs(layers_, 1), 1, 0);  // it may be before the split
    if (!stated_shards) {
      for (const std::int64_t degree : guessed_degrees)
        try_pairs(size_pairs(layers_, degree), degree, degree);
    }
    if (!name_.empty() && clashes_.size() == 1) {
      for (const std::int64_t size : {clashes_[0].left, clashes_[0].right})
        try_pairs(pairs_against_model(layers_, size), 1, 0);
    }
    return best();
  }

 private:
  void try_pairs(const std::vector<SizePair>& pairs, std::int64_t shards, std::int64_t guessed) {
    for (const SizePair& pair : pairs) {
      if (layer_ && std::count(pair.layers.begin(), pair.layers.end(), *layer_) == 0) continue;
      const bool is_named = matches_name(pair.names);
      name_is_known_ = name_is_known_ || is_named;
      if (pair.needs_name && !is_named) continue;
      for (const Clash& clash : clashes_) {
        for (const bool left_is_right : {false, true}) {
          Candidate candidate{{pair, left_is_right, guessed},
                              {.guesses_shards = guessed > 0, .is_unnamed = !is_named},
                              clash};
          if (!fit(candidate, shards)) continue;
          candidate.doubt.is_supposed = pair.cause.constraint.empty();
          candidate.doubt.is_untraced = !name_matches(traceback_, pair.names);
          const Message::Side wrong_side =
              left_is_right ? Message::Side::right : Message::Side::left;
          candidate.doubt.blames_data = error_.message->data == wrong_side;
          candidates_.push_back(std::move(candidate));
        }
      }
    }
  }

  bool matches_name(const std::string& pattern) {
    const auto [known, added] = name_matches_.try_emplace(pattern);
    if (added) known->second = name_matches(name_, pattern);
    return known->second;
  }

  // Whether the pair gives the clash. Adds the free factors that it takes.
  bool fit(Candidate& candidate, std::int64_t shards) const {
    SizePair& pair = candidate.reading.pair;
    const Clash& clash = candidate.clash;
    const bool left_is_right = candidate.reading.left_is_right;
    if (pair.wrong.factors.empty()) {
      const std::int64_t other = left_is_right ? clash.right : clash.left;
      if (clash.right_is_multiple ||
          pair.right.size() != (left_is_right ? clash.left : clash.right) ||
          other <= pair.right.size())
        return false;
      pair.wrong = {{{.unit = "tokens", .size = other}}};
      candidate.doubt.match = Doubt::open_ended;
      return true;
    }
    Product& left = left_is_right ? pair.right : pair.wrong;
    Product& right = left_is_right ? pair.wrong : pair.right;
    const std::int64_t left_size = *left.size();
    const std::int64_t right_size = *right.size();
    if (clash.right_is_multiple) {
      if (clash.left != left_size || clash.right % right_size != 0) return false;
      const std::int64_t open = clash.right / right_size;
      if (open != 1 && !is_head_count(open, shards)) candidate.doubt.match = Doubt::scaled;
      add_factor(right, open, "");
      return true;
    }
    if (clash.left == left_size && clash.right == right_size) return true;
    if (left_size % clash.left == 0 && right_size % clash.right == 0 &&
        left_size / clash.left == right_size / clash.right) {
      return left_size / clash.left <= 16 && !candidate.doubt.is_unnamed &&
             name_matches(name_, packed_tensor_names());
    }
    if (clash.left % left_size != 0 || clash.right % right_size != 0 ||
        clash.left / left_size != clash.right / right_size)
      return false;
    if (pair.per.empty()) candidate.doubt.match = Doubt::scaled;
    add_factor(left, clash.left / left_size, pair.per);
    add_factor(right, clash.right / right_size, pair.per);
    return true;
  }

  bool is_head_count(std::int64_t count, std::int64_t shards) const {
    return count <= INT32_MAX &&
           std::any_of(layers_.begin(), layers_.end(), [&](const Value::Map& layer) {
             const auto is = [&](const char* name) {
               return layer.contains(name) && layer.at(name) == count * shards;
             };
             return is("attention_head_count") || is("attention_head_count_kv");
           });
  }

  // Sizes are mostly powers of two, so two of those and nothing else may well be a coincidence.
  bool stands_alone(const Candidate& first) const {
    const Clash& clash = first.clash;
    const SizePair& pair = first.reading.pair;
    const bool is_plain = pair.right.factors.size() == 1 &&
                          std::has_single_bit<std::uint64_t>(clash.left) &&
                          std::has_single_bit<std::uint64_t>(clash.right);
    const bool is_landmark =
        std::ranges::any_of(std::array{clash.left, clash.right}, [&](std::int64_t size) {
          const SizeMeaning meaning = meaning_of(layers_, size);
          return !meaning.text.empty() && !meaning.is_attention;
        });
    if (first.doubt.match != Doubt::exact || first.doubt.guesses_shards || pair.blames_model)
      return false;
    if (clashes_.size() > 1 && error_.message->kind != Message::Kind::reshape) return false;
    return !first.doubt.is_unnamed ||
           (name_.empty() && !is_plain && !is_landmark && !error_.message->is_guess);
  }

  std::vector<Reading> best() {
    // A tensor whose name says what it is cannot have another's size.
    std::erase_if(candidates_, [&](const Candidate& candidate) {
      return name_is_known_ && candidate.doubt.is_unnamed && !candidate.reading.pair.names.empty();
    });
    std::stable_sort(
        candidates_.begin(), candidates_.end(),
        [](const Candidate& a, const Candidate& b) { return a.doubt.rank() < b.doubt.rank(); });
    std::vector<Reading> readings;
    const bool shows_ranks = RE2::PartialMatch(error_.context, R"((?i)rank ?\[?[1-9]|[_ ]TP[1-9])");
    bool is_tied = false;
    for (const Candidate& candidate : candidates_) {
      const auto same = [&](const Reading& other) {
        return other.pair.cause == candidate.reading.pair.cause;
      };
      if (std::any_of(readings.begin(), readings.end(), same) || readings.size() == most_readings)
        continue;
      const bool is_rival = candidate.doubt.is_rival_of(candidates_[0].doubt, shows_ranks);
      if (!is_rival && candidate.doubt.match == Doubt::scaled) continue;
      is_tied = is_tied || (is_rival && !readings.empty());
      readings.push_back(candidate.reading);
    }
    if (readings.empty() || is_tied || !stands_alone(candidates_[0])) return readings;
    readings[0].pair.cause.confidence = Confidence::likely;
    std::erase_if(readings, [](const Reading& reading) { return reading.guessed_shards > 0; });
    return readings;
  }

  const LoggedError& error_;
  const LayerSizes& layers_;
  std::vector<Clash> clashes_;
  std::string name_;
  std::string traceback_;
  std::optional<std::int64_t> layer_;
  std::map<std::string, bool> name_matches_;  // by pattern
  bool name_is_known_ = false;
  std::vector<Candidate> candidates_;
};

}  // namespace

std::vector<Reading> rank_readings(const LoggedError& error, const LayerSizes& layers) {
  return layers.empty() ? std::vector<Reading>() : Ranker(error, layers).rank();
}

}  // namespace kvcontract
