#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "core/checked.h"
#include "core/text.h"
#include "reports/html.h"

namespace kvcontract {
namespace {

constexpr std::int64_t most_slots_drawn_apart = 64;
constexpr std::int64_t most_pages_drawn = 12;
constexpr std::int64_t most_sequences_drawn = 16;

enum class Slot { unseen, cached, newest, wrong, unused };
constexpr const char* slot_classes[] = {"unseen", "cached", "newest", "wrong", "unused"};

// One sequence of a case. Positions count tokens from 0.
struct TokenRow {
  std::int64_t length = 0;
  std::int64_t first_new = 0;
  std::int64_t first_seen = 0;  // by the wrong query, or else by the first
  std::optional<std::int64_t> wrong;
  Value pages;  // absent if the case has too many to list

  Slot slot_at(std::int64_t token) const {
    if (token >= length) return Slot::unused;
    if (token == wrong) return Slot::wrong;
    if (token < first_seen || (wrong && token > *wrong)) return Slot::unseen;
    return token >= first_new ? Slot::newest : Slot::cached;
  }

  // Where one kind of slot gives way to another.
  std::set<std::int64_t> edges() const {
    return {first_seen, first_new, wrong.value_or(0), wrong.value_or(-1) + 1, length};
  }
};

class BlockTableDrawing {
 public:
  BlockTableDrawing(Html& html, const Value& failing_case)
      : html_(html), case_(failing_case), block_size_(failing_case["block_size"].integer()) {}

  void draw() {
    const std::int64_t count = std::ssize(case_["seq_lens"].list());
    for (std::int64_t sequence = 0; sequence < count; ++sequence) {
      if (sequence < most_sequences_drawn || case_["wrong_sequence"] == sequence) {
        draw_sequence(sequence);
      } else if (sequence == most_sequences_drawn) {
        html_.element("p", {{"class", "aside"}},
                      fmt::format("There are {} sequences in all.", count));
      }
    }
    const bool attends = case_["operation"] != "append";
    const char* meanings[] = {case_["wrong_token"].is_known() ? "a token that it must not attend to"
                                                              : "outside the window",
                              "in the cache", attends ? "a query's token" : "a new token",
                              "the token whose output is wrong", "an unused slot"};
    html_.div("legend", [&] {
      for (const Slot slot :
           {Slot::wrong, Slot::newest, Slot::cached, Slot::unseen, Slot::unused}) {
        const auto index = static_cast<int>(slot);
        if (drawn_.contains(slot)) html_.legend_item(slot_classes[index], meanings[index]);
      }
    });
  }

 private:
  TokenRow row_of(std::int64_t sequence) const {
    TokenRow row{.length = case_["seq_lens"].list()[sequence].integer()};
    const Value& operation = case_["operation"];
    const bool has_new = operation != "copy" && operation != "roll" && operation != "resize";
    row.first_new = row.length - (has_new ? case_["query_lens"].list()[sequence].integer() : 0);
    if (case_["wrong_sequence"] == sequence && case_["wrong_token"].is_known())
      row.wrong = case_["wrong_token"].integer();
    if (has_new && operation != "append" && case_["sliding_window"].is_known())
      row.first_seen = row.wrong.value_or(row.first_new) + 1 - case_["sliding_window"].integer();
    if (case_["block_table"].is_known()) row.pages = case_["block_table"].list()[sequence];
    return row;
  }

  void draw_sequence(std::int64_t sequence) {
    const TokenRow row = row_of(sequence);
    const std::int64_t page_count = ceil_div(row.length, block_size_);
    // Of a long row, the pages about each edge.
    std::set<std::int64_t> columns;
    for (const std::int64_t edge : row.edges()) {
      const std::int64_t reach = page_count <= most_pages_drawn ? page_count : 1;
      const std::int64_t middle = std::max<std::int64_t>(edge, 0) / block_size_;
      for (std::int64_t column = middle - reach; column <= middle + reach; ++column) {
        if (column >= 0 && column < page_count) columns.insert(column);
      }
    }
    html_.div("sequence", [&] {
      html_.div("verb", [&] {
        html_.text(fmt::format("sequence {}", sequence))
            .element("small", {}, counted(row.length, "token"));
      });
      html_.div("pages", [&] {
        std::int64_t next = 0;
        for (const std::int64_t column : columns) {
          if (column > next) html_.div("gap", counted(column - next, "more page"));
          draw_page(row, column);
          next = column + 1;
        }
      });
    });
  }

  void draw_page(const TokenRow& row, std::int64_t column) {
    const std::int64_t first = column * block_size_;
    const std::int64_t last = std::min(first + block_size_, row.length) - 1;
    std::string name = fmt::format("column {}", column);
    if (row.pages.is_known()) {
      const std::int64_t page = row.pages.list()[column].integer();
      name = fmt::format("page {}{}", page, ++uses_[page] > 1 ? ", shared" : "");
    }
    // A large page is drawn as runs of slots.
    std::set<std::int64_t> ends = row.edges();
    ends.insert(first + block_size_);
    for (std::int64_t slot = 1; block_size_ <= most_slots_drawn_apart && slot < block_size_; ++slot)
      ends.insert(first + slot);
    html_.element(
        "div", {{"class", "page"}, {"style", fmt::format("--slots:{}", block_size_)}}, [&] {
          html_.element("b", {}, name);
          html_.div("slots", [&] {
            for (std::int64_t token = first; token < first + block_size_;) {
              const std::int64_t end = *ends.upper_bound(token);
              const Slot slot = *drawn_.insert(row.slot_at(token)).first;
              html_.element(
                  "i", {{"class", slot_classes[static_cast<int>(slot)]},
                        {"style", end - token > 1 ? fmt::format("flex:{}", end - token) : ""}});
              token = end;
            }
          });
          html_.element("small", {},
                        first == last ? fmt::format("token {}", first)
                                      : fmt::format("tokens {}–{}", first, last));
        });
  }

  Html& html_;
  const Value& case_;
  std::int64_t block_size_;
  std::map<std::int64_t, int> uses_;  // by page
  std::set<Slot> drawn_;
};

}  // namespace

void draw_block_table(Html& html, const Value& failing_case) {
  // A merge reads no cache, a sequence of steps has no one table, and a latent fault no batch.
  if (!failing_case["query_lens"].is_known() || !failing_case["block_size"].is_known() ||
      failing_case["operation"] == "merge" || failing_case["operation"] == "sequence")
    return;
  html.figure("block-table", "Block table", "The smallest case that fails, page by page.",
              [&] { BlockTableDrawing(html, failing_case).draw(); });
}

}  // namespace kvcontract
