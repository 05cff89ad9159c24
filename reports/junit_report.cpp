// A test suite for each deployment, and a test case for each entry.
#include <map>
#include <span>

#include "reports/anchors.h"
#include "reports/markup.h"
#include "reports/text_entry.h"
#include "reports/text_report.h"

namespace kvcontract {
namespace {

// The element that gives a test case's outcome. Warnings and notes pass, and have only output.
std::string_view outcome_of(const Entry& entry) {
  constexpr std::string_view elements[] = {"failure",    "error",   "system-out",
                                           "system-out", "skipped", "skipped"};
  return elements[static_cast<int>(entry.kind)];
}

struct Suite {
  const Report& report;
  std::vector<Entry> entries = entries_of(report);
  bool passes = report.verdict() == Verdict::pass;
};

class JunitWriter : public Markup {
 public:
  explicit JunitWriter(const RenderOptions& options) : options_(options) {}

  void write(const std::vector<Report>& reports) {
    std::vector<Suite> suites;
    for (const Report& report : reports) suites.push_back({report});
    raw("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    counted_element("testsuites", "kvcontract", suites, [&] {
      for (const Suite& each : suites) suite(each);
    });
  }

 private:
  void counted_element(std::string_view element_name, const std::string& name,
                       std::span<const Suite> suites, const std::function<void()>& inside) {
    std::size_t tests = 0;
    std::map<std::string_view, std::size_t> counts;
    for (const Suite& each : suites) {
      tests += each.entries.size() + (each.passes ? 1 : 0);
      for (const Entry& entry : each.entries) ++counts[outcome_of(entry)];
    }
    element(element_name,
            {{"name", name},
             {"tests", std::to_string(tests)},
             {"failures", std::to_string(counts["failure"])},
             {"errors", std::to_string(counts["error"])},
             {"skipped", std::to_string(counts["skipped"])}},
            [&] {
              raw("\n");
              inside();
            })
        .raw("\n");
  }

  void suite(const Suite& suite) {
    const std::string name = suite.report.name.empty() ? "kvcontract" : suite.report.name;
    counted_element("testsuite", name, {&suite, 1}, [&] {
      if (suite.passes) element("testcase", {{"name", "contract"}, {"classname", name}}).raw("\n");
      for (const Entry& entry : suite.entries) test_case(entry, suite.report, name);
      Terminal out(false);
      if (options_.with_needs) print_needs(out, suite.report);
      print_summary(out, summary_of(suite.report, options_.with_needs));
      element("system-out", {}, [&] { lines(out.text()); }).raw("\n");
    });
  }

  void test_case(const Entry& entry, const Report& report, const std::string& suite_name) {
    const Finding& finding = entry.finding;
    const auto anchor = anchor_of(entry, report);
    const auto body = [&] {
      text(entry.tag() + ": " + finding.message).raw("\n").lines(details_text(entry));
    };
    const std::string_view outcome = outcome_of(entry);
    const std::string message = outcome == "system-out"             ? ""
                                : entry.kind == Entry::Kind::waived ? "waived: " + finding.waiver
                                                                    : finding.message;
    element("testcase",
            {{"name", finding.rule + ": " + finding.message},
             {"classname", suite_name},
             {"file", anchor ? source_path(anchor->file, options_).string() : ""},
             {"line", anchor && anchor->span ? std::to_string(anchor->span->line) : ""}},
            [&] {
              element(outcome,
                      {{"message", message}, {"type", entry.stops_a_pass() ? finding.rule : ""}},
                      body);
            })
        .raw("\n");
  }

  const RenderOptions& options_;
};

}  // namespace

std::string junit_report(const std::vector<Report>& reports, const RenderOptions& options) {
  JunitWriter junit(options);
  junit.write(reports);
  return junit.str();
}

}  // namespace kvcontract
