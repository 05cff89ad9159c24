// Statements: the order in which they run, and what a branch leaves behind.
#include "launch/shell.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/lists.h"
#include "launch/commands.h"
#include "launch/limits.h"
#include "launch/variables.h"

namespace kvcontract {
namespace {

std::vector<const ShellNode*> named_children(const ShellNode& node, std::string_view field = "*") {
  std::vector<const ShellNode*> found;
  for (const ShellNode& child : node.children) {
    if (child.is_named && (field == "*" || child.field == field)) found.push_back(&child);
  }
  return found;
}

// Those that answer a question. Any other program is expected to succeed.
bool is_question(const PlacedText& program) {
  constexpr std::string_view questions[] = {"cmp",   "command", "diff", "grep",
                                            "pgrep", "type",    "which"};
  return contains(questions, program.str());
}

}  // namespace

Shell::Shell(LaunchReading& reading, const Command& command, Host host)
    : reading_(reading),
      state_{.host = std::move(host), .input = command.input},
      own_name_(command.words[0]) {
  for (const auto& [name, value] : reading.context.given) set(name, value);
  for (const auto& [name, value] : command.variables)
    set(name, {.items = {value}, .is_exported = true});
  set("@", Variable{{command.words.begin() + 1, command.words.end()}});
  launches_before_last_ = reading.launches.size();
}

void Shell::forget_arguments() {
  state_.variables.erase("@");
  if (const auto given = reading_.context.given.find("@"); given != reading_.context.given.end())
    set("@", Variable{quoted_words(given->second)});
}

void Shell::run(const PlacedText& text) {
  run_script(text);
  state_.flow = Flow::on;
}

void Shell::call_unused_functions() {
  for (const auto& named : std::map(functions_)) {
    if (called_.contains(named.first)) continue;
    in_subshell([&] {
      call(named.second, {});
      state_.flow = Flow::on;
    });
  }
}

void Shell::end_example(bool started_server) {
  for (auto& [name, variable] : state_.variables) {
    reading_.spend(0);
    if (started_server && variable->is_exported)
      variable = std::make_shared<const Variable>(Variable{variable->items});
  }
  state_.host.unchecked.clear();
  state_.host.site.folder = reading_.own_host().site.folder;
  launches_before_last_ = reading_.launches.size();
}

PlacedText Shell::text_of(const ShellNode& node) const {
  reading_.spend(node.end - node.first);
  return script_->text.sub(node.first, node.end - node.first);
}

Shell::Outcome Shell::run_script(const PlacedText& text) {
  constexpr std::size_t work_per_parsed_byte = 16;
  reading_.spend(work_per_parsed_byte * std::min<std::size_t>(text.size(), limits::script_bytes));
  const Script* outer = std::exchange(script_, &scripts_.emplace_back(parse_script(text)));
  Outcome outcome;
  reading_.nested(text, [&] { outcome = run(script_->root); });
  script_ = outer;
  return outcome;
}

Shell::Outcome Shell::run_all(const Nodes& statements) {
  Outcome outcome;
  for (const ShellNode* statement : statements) {
    if (state_.flow == Flow::on) outcome = run(*statement);
  }
  return outcome;
}

Shell::Outcome Shell::run(const ShellNode& node, const Redirected& redirected) {
  reading_.spend(0);
  const std::string_view kind = node.kind;
  if (kind == "command") return run_command(node, redirected);
  if (kind == "redirected_statement") return run_redirected(node, redirected);
  if (kind == "pipeline") return run_pipeline(node, redirected);
  if (kind == "test_command") return run_test(node);
  if (kind == "list" && node.children.size() == 3) {
    // The grammar takes `a | b | c || d` for `a | (b | c || d)`.
    return run_list(node.children[0], node.children[1].kind == "&&",
                    run(node.children[0], {.input = redirected.input}),
                    [&] { return run(node.children[2], redirected); });
  }
  if (kind == "negated_command") {
    Outcome outcome = run_condition({&node.children.back()});
    if (outcome.holds) outcome.holds = !*outcome.holds;
    return outcome;
  }
  if (kind == "variable_assignment") {
    run_assignment(node);
  } else if (kind == "declaration_command" || kind == "unset_command") {
    run_declaration(node);
  } else if (kind == "function_definition") {
    if (node.child("name") != nullptr && node.child("body") != nullptr)
      functions_[text_of(*node.child("name")).str()] = {
          script_, node.child("body"), text_of(node).str().find("return") != PlacedText::npos};
  } else {
    return run_compound(node, redirected);
  }
  return {};
}

Shell::Outcome Shell::run_compound(const ShellNode& node, const Redirected& redirected) {
  const std::string_view kind = node.kind;
  if (node.child("((") != nullptr && kind == "compound_statement")
    return run_arithmetic(named_children(node).empty() ? nullptr : named_children(node)[0]);
  const auto is_mistaken = [](const ShellNode& child) {
    return child.has_error && child.children.empty() && child.kind != "ERROR";
  };
  if (kind == "ERROR" || std::ranges::any_of(node.children, is_mistaken)) doubt(node);
  Outcome outcome;
  std::optional<PlacedText> outer_input = redirected.input;
  if (redirected.input) std::swap(outer_input, state_.input);
  if (kind == "if_statement") {
    run_if(node, node);
  } else if (kind == "case_statement" && node.child("value") != nullptr) {
    run_case(value_of(*node.child("value")), named_children(node, ""), 0);
  } else if (kind == "for_statement") {
    run_for(node);
  } else if (kind == "while_statement" || kind == "c_style_for_statement") {
    run_while(node);
  } else if (kind == "subshell") {
    in_subshell([&] { outcome = run_all(named_children(node)); });
  } else {
    outcome = run_all(named_children(node));
  }
  if (redirected.input) state_.input = std::move(outer_input);
  for (const ShellNode* stray : redirected.words) doubt(*stray);
  return outcome;
}

// Nothing that follows can be trusted, and the node may itself hide a server.
void Shell::doubt(const ShellNode& node, const char* why) {
  const PlacedText text = text_of(node);
  const Origin place = text.place();
  const Unchecked reason =
      unmodelled(place.file.empty() ? "the launch line" : place.file, why, place);
  if (std::ranges::count(state_.host.unchecked, reason.reason, &Unchecked::reason) == 0)
    state_.host.unchecked.push_back(reason);
  if (reading_.context.servers.is_mentioned_in(text.str())) reading_.decline(reason);
}

// The grammar hangs on a redirection whatever follows it on its line.
Shell::Outcome Shell::run_redirected(const ShellNode& node, Redirected redirected) {
  const ShellNode* body = node.child("body");
  // And it hangs that of `a && b > file` on the whole list.
  if (body != nullptr && body->kind == "list" && body->children.size() == 3) {
    const ShellNode& left = body->children[0];
    const ShellNode* document = node.child("heredoc_redirect");
    const Outcome outcome = run_list(left, body->children[1].kind == "&&", run(left), [&] {
      return run_with_redirects(node, &body->children[2], redirected);
    });
    return run_after(document, *body, outcome);
  }
  if (body == nullptr) return run_with_redirects(node, body, std::move(redirected));
  return run_after(node.child("heredoc_redirect"), *body,
                   run_with_redirects(node, body, std::move(redirected)));
}

// The `&& c` of `a <<EOF && c`.
Shell::Outcome Shell::run_after(const ShellNode* document, const ShellNode& before,
                                const Outcome& outcome) {
  if (document == nullptr || document->child("right") == nullptr) return outcome;
  return run_list(before, document->child("&&") != nullptr, outcome,
                  [&] { return run(*document->child("right")); });
}

Shell::Outcome Shell::run_with_redirects(const ShellNode& node, const ShellNode* body,
                                         Redirected redirected) {
  Nodes redirects = named_children(node);
  const ShellNode* document = nullptr;
  std::optional<PlacedText> target;
  bool appends = false;
  for (std::size_t index = 0; index < redirects.size(); ++index) {
    const ShellNode& redirect = *redirects[index];
    if (redirect.field == "body") continue;
    if (redirect.kind == "heredoc_redirect") {
      document = &redirect;
      redirected.input = here_document(redirect);
      std::ranges::copy(named_children(redirect, "redirect"), std::back_inserter(redirects));
      std::ranges::copy(named_children(redirect, "argument"), std::back_inserter(redirected.words));
      continue;
    }
    Nodes words = named_children(redirect);
    std::erase_if(words, [](const ShellNode* word) { return word->field == "descriptor"; });
    if (words.empty()) continue;
    auto rest = words.begin() + 1;
    while (rest != words.end() && (*rest)->first == (*(rest - 1))->end) ++rest;
    const PlacedText name = joined(words_of({words.begin(), rest}));
    redirected.words.insert(redirected.words.end(), rest, words.end());
    const std::string_view sign = redirect.children[0].kind;
    if (sign == "<<<") redirected.input = name + "\n";
    if (sign == "<") {
      const std::optional<PlacedText> text = reading_.file(name, state_.host);
      redirected.input = text ? *text : reading_.gap(name.spelling(), name, "is not here");
    }
    if (sign == ">" || sign == ">>") std::tie(target, appends) = std::pair(name, sign == ">>");
  }
  if (body == nullptr) return {};

  Outcome outcome;
  const auto step = [&] { outcome = run(*body, redirected); };
  const ShellNode* pipe = document != nullptr ? document->child("pipeline") : nullptr;
  if (pipe != nullptr) return run_pipeline(*pipe, {.input = output_of(step)});
  if (target) {
    PlacedText text = output_of(step);
    if (appends) text = reading_.file(*target, state_.host).value_or(PlacedText()) + text;
    write_file(*target, std::move(text));
  } else {
    step();
  }
  return outcome;
}

Shell::Outcome Shell::run_pipeline(const ShellNode& node, const Redirected& redirected) {
  const Nodes stages = named_children(node);
  std::optional<PlacedText> input = redirected.input;
  bool has_failed = false;
  Outcome outcome;
  for (const ShellNode* stage : stages) {
    const auto step = [&](const Nodes& words) {
      in_subshell([&] { outcome = run(*stage, {words, input}); });
    };
    if (stage == stages.back()) {
      step(redirected.words);
    } else {
      input = output_of([&] { step({}); });
      has_failed = has_failed || outcome.holds == false;
    }
  }
  if (has_failed && state_.fails_with_any_stage) outcome.holds = false;
  return outcome;
}

Shell::Outcome Shell::run_list(const ShellNode& left, bool is_and, const Outcome& first,
                               const std::function<Outcome()>& right) {
  if (state_.flow != Flow::on) return first;
  const PlacedText condition = text_of(left);
  Outcome settled = first;
  if (const auto supposed = reading_.outcomes.find(condition.str());
      supposed != reading_.outcomes.end())
    settled = {supposed->second};
  Outcome second;
  const std::function<void()> go_on = [&] { second = right(); };
  const std::function<void()> stop = [] {};
  branch(settled, condition, is_and ? go_on : stop, is_and ? stop : go_on);
  if (settled.holds == !is_and) return settled;
  if (!settled.holds && second.holds != !is_and)
    return {std::nullopt, false, settled.condition.empty() ? condition.str() : settled.condition};
  second.is_assumed = second.is_assumed || settled.is_assumed;
  return second;
}

Shell::Outcome Shell::run_condition(const Nodes& statements) {
  const bool outer = std::exchange(is_in_condition_, true);
  Outcome outcome = run_all(statements);
  is_in_condition_ = outer;
  return outcome;
}

// `clause` is the statement itself, or one of its `elif`s.
void Shell::run_if(const ShellNode& statement, const ShellNode& clause) {
  const auto is_clause = [](const ShellNode* node) { return node->kind.ends_with("_clause"); };
  const ShellNode* keyword = clause.child("then");
  Nodes conditions;
  Nodes body;
  for (const ShellNode* node : named_children(clause)) {
    if (!is_clause(node))
      (keyword != nullptr && node->first < keyword->first ? conditions : body).push_back(node);
  }
  if (conditions.empty()) {
    run_all(body);
    return;
  }
  const Nodes all = named_children(statement);
  const auto next = std::ranges::find_if(
      all, [&](const ShellNode* node) { return is_clause(node) && node->first > clause.first; });
  const Outcome outcome = run_condition(conditions);
  branch(
      outcome, text_of(*conditions.back()), [&] { run_all(body); },
      [&] {
        if (next != all.end()) run_if(statement, **next);
      });
}

void Shell::run_case(const PlacedText& subject, const Nodes& items, std::size_t next) {
  for (; next < items.size(); ++next) {
    const ShellNode& item = *items[next];
    if (item.kind == "ERROR") doubt(item);
    PlacedWords patterns;
    for (const ShellNode* pattern : named_children(item, "value"))
      patterns.push_back(value_of(*pattern));
    const Outcome outcome = matches(subject, patterns);
    if (outcome.holds == false && !outcome.is_assumed) continue;
    if (next > limits::syntax_nesting) return doubt(item);
    const PlacedText condition = text_of(item.children.empty() ? item : item.children[0]);
    return branch(
        outcome, condition + " for " + subject.spelling(),
        [&] { run_all(named_children(item, "")); }, [&] { run_case(subject, items, next + 1); });
  }
}

bool Shell::ends_loop() {
  const Flow flow = state_.flow;
  if (flow == Flow::leaves_loop || flow == Flow::next_turn) state_.flow = Flow::on;
  return flow != Flow::on && flow != Flow::next_turn;
}

void Shell::run_for(const ShellNode& node) {
  const ShellNode* variable = node.child("variable");
  const ShellNode* body = node.child("body");
  if (variable == nullptr || body == nullptr) return doubt(node);
  const std::string name = text_of(*variable).str();
  PlacedWords items = node.child("in") != nullptr ? words_of(named_children(node, "value"))
                                                  : items_of("@", "@").value_or(PlacedWords());
  PlacedWords matched;
  for (const PlacedText& item : items) {
    PlacedWords files = item.str().find('*') == PlacedText::npos
                            ? PlacedWords()
                            : reading_.files_matching(item, state_.host);
    if (files.empty()) files = {item};
    std::ranges::move(files, std::back_inserter(matched));
  }
  items = std::move(matched);
  if (std::ssize(items) > limits::loop_turns)
    items = {reading_.gap(name, text_of(*variable), "takes too many values to follow")};
  for (const PlacedText& item : items) {
    set(name, item);
    const auto turn = [&] { run(*body); };
    if (item.is_gap()) {
      branch({std::nullopt}, item.gap()->is_unset ? PlacedText() : text_of(*variable), turn, [] {});
    } else {
      turn();
    }
    if (ends_loop()) break;
  }
}

void Shell::run_while(const ShellNode& node) {
  const ShellNode* body = node.child("body");
  const ShellNode* condition = node.child("condition");
  if (body == nullptr) return doubt(node);
  const bool counts = node.kind == "c_style_for_statement";
  for (const ShellNode* start : named_children(node, "initializer")) run_arithmetic(start);
  for (int turns = 1;; ++turns) {
    const std::size_t unread_bytes = state_.input ? state_.input->size() : 0;
    Outcome outcome =
        counts ? run_arithmetic(condition) : run_condition(named_children(node, "condition"));
    if (outcome.holds && node.child("until") != nullptr) outcome.holds = !*outcome.holds;
    if (outcome.holds == true && turns == limits::loop_turns) outcome = {std::nullopt};
    const auto before = state_.variables;
    bool is_over = false;
    // How often the loop turns is not a matter of one outcome, so the condition gets no name.
    branch(
        {outcome.holds, outcome.is_assumed}, {},
        [&] {
          run(*body);
          is_over = ends_loop();
          for (const ShellNode* step : named_children(node, "update")) run_arithmetic(step);
        },
        [] {});
    const auto is_same = [](const auto& a, const auto& b) {
      return std::ranges::equal(a.second->items, b.second->items, &PlacedText::is_like);
    };
    const bool has_read = state_.input && state_.input->size() < unread_bytes;
    if (is_over || outcome.holds != true ||
        (!has_read && std::ranges::equal(before, state_.variables, is_same)))
      return;
  }
}

Shell::Outcome Shell::run_command(const ShellNode& node, const Redirected& redirected) {
  Command command{.input = redirected.input};
  Nodes words;
  std::map<std::string, std::shared_ptr<const Variable>> outer;
  for (const ShellNode& child : node.children) {
    if (child.kind == "herestring_redirect") {
      command.input = value_of(child.children.back()) + "\n";
    } else if (child.kind == "subshell") {
      run(child);
    } else if (child.kind != "variable_assignment" && child.kind != "file_redirect") {
      words.push_back(&child);
    }
  }
  words.insert(words.end(), redirected.words.begin(), redirected.words.end());
  std::ranges::sort(words, {}, &ShellNode::first);
  for (std::size_t index = 1; index < words.size(); ++index) {
    // The grammar may take the next line's command for more words.
    const PlacedText& text = script_->text;
    for (std::size_t at = words[index - 1]->end; at <= words[index]->first; ++at) {
      if (text[at] == '\n' && text[at - 1] != '\\') doubt(*words[index]);
    }
  }
  command.words = words_of(words);

  // Assignments before a command are for it alone, and its words do not see them.
  for (const ShellNode& child : node.children) {
    if (child.kind != "variable_assignment" || child.children.empty()) continue;
    const std::string name = text_of(child.children[0]).str();
    if (!command.words.empty())
      outer.emplace(name, find(name) != nullptr ? state_.variables[name] : nullptr);
    run_assignment(child);
    if (!command.words.empty()) declare(name, "x");
  }
  if (command.words.empty()) return {};

  const PlacedText program = command.words[0];
  const std::size_t launch_count = reading_.launches.size();
  if (program.starts_with("-") && launch_count > launches_before_last_) {
    reading_.launches.back().unchecked.push_back(blocked_by(InputError(
        program.place(),
        "a shell ends the command before this line, and drops its flags; end the line above with "
        "a backslash, with no space or comment after it")));
  }
  Outcome outcome{true, true};
  if (const auto function = functions_.find(program.str()); function != functions_.end()) {
    called_.insert(function->first);
    outcome = call(function->second, command.words);
  } else if (const auto built_in = run_builtin(command)) {
    outcome = *built_in;
  } else {
    command.variables = exported();
    if (!command.input && (is_shell(program) || program == "sudo")) command.input = state_.input;
    follow_command(command, state_.host, reading_);
    if (state_.output)
      print(
          reading_.gap(program.spelling(), program, "would have to be run to know what it prints"));
    if (is_in_condition_ || is_question(program)) outcome = {std::nullopt};
    if (program == "exec" && command.words.size() > 1) state_.flow = Flow::exits;
  }
  launches_before_last_ = launch_count;
  for (const auto& [name, variable] : outer) {
    state_.variables[name] = variable;
    if (variable == nullptr) state_.variables.erase(name);
  }
  return outcome;
}

// With no words, the arguments are not known.
Shell::Outcome Shell::call(const Function& function, const PlacedWords& words) {
  const Function called = function;  // it may define itself anew
  // How deep it calls itself is known only when it runs.
  if (open_branches_ > 0 && running_.contains(called.body)) return {std::nullopt};
  const auto entry = running_.insert(called.body);
  hidden_.emplace_back();
  declare("@", "l");
  if (!words.empty()) set("@", Variable{{words.begin() + 1, words.end()}});
  const Script* outer = std::exchange(script_, called.script);
  Outcome outcome;
  reading_.nested(words.empty() ? PlacedText() : words[0], [&] { outcome = run(*called.body); });
  script_ = outer;
  for (const auto& [name, variable] : hidden_.back()) {
    state_.variables[name] = variable;
    if (variable == nullptr) state_.variables.erase(name);
  }
  hidden_.pop_back();
  running_.erase(entry);
  if (state_.flow == Flow::returns) state_.flow = Flow::on;
  // Which of its `return`s was reached is not kept.
  if (called.may_return) return {is_in_condition_ ? std::nullopt : std::optional(true), true};
  return outcome;
}

void Shell::branch(Outcome outcome, const PlacedText& condition, const std::function<void()>& then,
                   const std::function<void()>& otherwise) {
  if (const auto supposed = reading_.outcomes.find(condition.str());
      supposed != reading_.outcomes.end())
    outcome = {supposed->second};
  if (outcome.holds && !outcome.is_assumed) return *outcome.holds ? then() : otherwise();

  reading_.spend(4 * (state_.variables.size() + state_.host.files.size() +
                      state_.host.site.mounts.size() + state_.host.unchecked.size()) +
                 (state_.output ? state_.output->size() : 0) +
                 (state_.input ? state_.input->size() / 16 : 0));
  const bool was_fallback = std::exchange(state_.is_fallback, false);
  State other = state_;
  ++open_branches_;
  then();
  std::swap(other, state_);
  otherwise();
  --open_branches_;
  if (outcome.holds != false) std::swap(other, state_);

  // A branch that ends the script guards the rest, which then runs only after the other.
  const auto is_over = [&](const State& state) {
    return state.flow == Flow::exits || (state.flow != Flow::on && !outcome.holds);
  };
  if (is_over(state_) && !is_over(other)) {
    state_ = std::move(other);
    state_.is_fallback = outcome.holds.has_value();
  } else if (!is_over(other) && (!outcome.holds || state_.is_fallback)) {
    merge(other, outcome.condition.empty() ? condition.str() : outcome.condition, condition);
  } else if (!outcome.holds && state_.flow == Flow::exits) {
    state_ = std::move(other);
  } else if (!outcome.holds && other.flow != Flow::exits) {
    merge(other, condition.str(), condition);
  }
  state_.is_fallback = state_.is_fallback || was_fallback;
}

void Shell::merge(const State& other, const std::string& condition, const PlacedText& at) {
  const auto either = [&](const std::string& name, bool is_many) {
    const Origin place = at.place();
    const std::string where = place.span ? fmt::format(" on line {}", place.span->line) : "";
    return reading_.gap(
        {{name, fmt::format("`{}` depends on a condition{} that we cannot judge", name, where),
          place},
         false,
         is_many,
         condition});
  };
  std::set<std::string> names;
  for (const auto& [name, variable] : state_.variables) names.insert(name);
  for (const auto& [name, variable] : other.variables) names.insert(name);
  static const Variable none;
  for (const std::string& name : names) {
    const auto found = other.variables.find(name);
    const Variable& theirs = found == other.variables.end() ? none : *found->second;
    const Variable& ours = find(name) == nullptr ? none : *find(name);
    if (&ours == &theirs || std::ranges::equal(ours.items, theirs.items, &PlacedText::is_like))
      continue;
    set(name, {.items = {either(name, ours.items.size() > 1 || theirs.items.size() > 1)},
               .is_exported = ours.is_exported || theirs.is_exported});
  }
  for (const auto& [path, text] : other.host.files) {
    std::shared_ptr<const PlacedText>& ours = state_.host.files[path];
    if (ours == nullptr) ours = text;
    if (ours != text && !ours->is_like(*text))
      ours = std::make_shared<const PlacedText>(either(path, true));
  }
  for (const auto& [name, container] : other.host.containers) {
    const auto [ours, is_new] = state_.host.containers.emplace(name, container);
    if (!is_new && ours->second != container) state_.host.containers.erase(ours);
  }
  if (state_.input && other.input && state_.input->size() != other.input->size())
    state_.input.reset();
  if (other.host.node_count.empty()) state_.host.node_count = {};
  if (other.host.site.mounts.size() > state_.host.site.mounts.size())
    state_.host.site.mounts = other.host.site.mounts;
  if (other.host.unchecked.size() > state_.host.unchecked.size())
    state_.host.unchecked = other.host.unchecked;
  if (state_.output && other.output && !state_.output->is_like(*other.output))
    state_.output = either("what is printed", false);
}

PlacedText Shell::output_of(const std::function<void()>& step) {
  std::optional<PlacedText> outer = std::exchange(state_.output, PlacedText());
  step();
  return std::exchange(state_.output, std::move(outer)).value_or(PlacedText());
}

void Shell::in_subshell(const std::function<void()>& step) {
  reading_.spend(4 * state_.variables.size());
  const auto variables = state_.variables;
  const Site site = state_.host.site;
  step();
  state_.variables = variables;
  state_.host.site.folder = site.folder;
  state_.flow = Flow::on;
}

}  // namespace kvcontract
