#include <array>

#include "reports/excerpt.h"
#include "reports/html.h"

namespace kvcontract {
namespace {

void draw_label(Html& html, const Label& label) {
  html.div("place", [&] {
    html.div("file", place_text(label.origin));
    if (label.origin.span) {
      const Excerpt excerpt = excerpt_of(*label.origin.span);
      html.div("source", [&] {
        html.span("number", std::to_string(label.origin.span->line));
        html.element("code", {}, [&] {
          html.text(excerpt.before).element("mark", {}, excerpt.marked).text(excerpt.after);
        });
      });
    }
    if (!label.text.empty()) html.div("label", [&] { html.prose(label.text); });
  });
}

}  // namespace

void draw_entry(Html& html, const Entry& entry) {
  const Finding& finding = entry.finding;
  constexpr std::array tones{"fail", "unchecked", "warning", "note", "waived", "note"};
  const std::string tone = tones[static_cast<std::size_t>(entry.kind)];
  html.element("article", {{"class", "card entry " + tone}}, [&] {
    html.div("tags", [&] {
      html.span("badge", entry.heading());
      if (entry.kind != Entry::Kind::obstacle) html.element("code", {}, finding.rule);
    });
    html.element("h3", {}, [&] { html.prose(finding.message); });
    for (const Label& label : shown_labels(finding)) draw_label(html, label);
    draw_comparison(html, finding);
    draw_block_table(html, finding.failing_case);
    html.remarks(remarks_of(finding));
  });
}

}  // namespace kvcontract
