// Follows a shell script to the commands that it would run, and runs none of them.
//
// The script is taken to start with no variables but those that it is given. Where a condition
// rests on that, both branches are searched for commands, and the script goes on from the one that
// it would take. Where a condition cannot be judged, a variable that the branches leave different
// is a gap that names it.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "launch/reading.h"
#include "launch/shell_filters.h"
#include "launch/shell_syntax.h"

namespace kvcontract {

class Shell {
 public:
  // The command's words are $0 and the arguments.
  Shell(LaunchReading& reading, const Command& command, Host host);

  // For a script that someone else calls, unless --env gives them.
  void forget_arguments();
  void run(const PlacedText& text);
  // For a script that defines how to start a server, and leaves the call to others.
  void call_unused_functions();
  // The next text is another example of a page. It has the variables, but once a server has had
  // them, they are no longer exported.
  void end_example(bool started_server);

  const Host& host() const { return state_.host; }

 private:
  struct Variable {
    PlacedWords items;              // a string is one item
    std::vector<std::string> keys;  // of an associative array
    bool is_associative = false;
    bool is_exported = false;
  };
  enum class Flow { on, leaves_loop, next_turn, returns, exits };
  struct State {
    std::map<std::string, std::shared_ptr<const Variable>> variables;  // "@" has the arguments
    Host host;
    std::optional<PlacedText> output;  // where it is being kept
    std::optional<PlacedText> input;   // what a loop or a group has yet to read
    Flow flow = Flow::on;
    bool exports_all = false;
    bool fails_with_any_stage = false;  // pipefail
    bool is_fallback = false;           // the branch that the script would take ended it
  };
  struct Outcome {
    std::optional<bool> holds = true;
    bool is_assumed = false;
    std::string condition;  // that would settle it, if that is another one
  };
  struct Function {
    const Script* script;
    const ShellNode* body;
    bool may_return;  // before its end
  };
  // What redirections add to a command.
  struct Redirected {
    std::vector<const ShellNode*> words;
    std::optional<PlacedText> input;
  };
  using Nodes = std::vector<const ShellNode*>;
  class Fields;

  // shell.cpp
  PlacedText text_of(const ShellNode& node) const;
  Outcome run_script(const PlacedText& text);
  Outcome run_all(const Nodes& statements);
  Outcome run(const ShellNode& node, const Redirected& redirected = {});
  Outcome run_compound(const ShellNode& node, const Redirected& redirected);
  Outcome run_redirected(const ShellNode& node, Redirected redirected);
  Outcome run_with_redirects(const ShellNode& node, const ShellNode* body, Redirected redirected);
  Outcome run_after(const ShellNode* document, const ShellNode& before, const Outcome& outcome);
  Outcome run_pipeline(const ShellNode& node, const Redirected& redirected);
  Outcome run_list(const ShellNode& left, bool is_and, const Outcome& first,
                   const std::function<Outcome()>& right);
  Outcome run_condition(const Nodes& statements);
  void run_if(const ShellNode& statement, const ShellNode& clause);
  void run_case(const PlacedText& subject, const Nodes& items, std::size_t next);
  void run_for(const ShellNode& node);
  void run_while(const ShellNode& node);
  bool ends_loop();
  Outcome run_command(const ShellNode& node, const Redirected& redirected);
  Outcome call(const Function& function, const PlacedWords& words);
  void doubt(
      const ShellNode& node,
      const char* why = "we cannot parse the shell's syntax here; check its quotes and brackets");
  void branch(Outcome outcome, const PlacedText& condition, const std::function<void()>& then,
              const std::function<void()>& otherwise);
  void merge(const State& other, const std::string& condition, const PlacedText& at);
  PlacedText output_of(const std::function<void()>& step);
  void in_subshell(const std::function<void()>& step);

  // shell_builtins.cpp
  const Variable* find(const std::string& name) const;
  void set(const std::string& name, Variable value);
  void set(const std::string& name, const PlacedText& value) { set(name, Variable{{value}}); }
  void run_assignment(const ShellNode& node);
  void run_declaration(const ShellNode& node);
  void declare(const std::string& name, const std::string& options);
  void export_from_files(const PlacedText& substitution);
  Environment exported() const;
  std::optional<Outcome> run_builtin(const Command& command);
  std::optional<PlacedText> printed_by(const Command& command);
  FileText file_reader();
  void write_file(const PlacedText& name, PlacedText text);
  void change_files(const Command& command, const PlacedWords& operands);
  Outcome source(const PlacedWords& words);
  void set_options(const PlacedWords& words);
  Outcome read_into(const Command& command);
  void print(const PlacedText& text);

  // shell_expansion.cpp
  PlacedWords words_of(const Nodes& nodes);
  PlacedText value_of(const ShellNode& node);
  PlacedText here_document(const ShellNode& redirect);
  void expand(const Nodes& nodes, std::size_t first, std::size_t end, Fields& out);
  void expand_part(const ShellNode& node, Fields& out);
  void expand_name(const std::string& name, const PlacedText& at, Fields& out);
  void expand_parameter(const ShellNode& node, Fields& out);
  std::optional<PlacedWords> items_of(const std::string& name, const PlacedText& index);
  PlacedText substitution(const ShellNode& node);

  // shell_conditions.cpp
  Outcome run_test(const ShellNode& node);
  Outcome test(const PlacedWords& words);
  Outcome compared(const PlacedWords& words);
  Outcome matches(const PlacedText& subject, const PlacedWords& patterns);
  Outcome judged(const PlacedWords& operands, const std::function<bool()>& judge) const;
  std::optional<std::int64_t> number_of(const ShellNode& node);
  Outcome run_arithmetic(const ShellNode* node);

  LaunchReading& reading_;
  State state_;
  PlacedText own_name_;
  std::deque<Script> scripts_;
  const Script* script_ = nullptr;  // that holds the node at hand
  std::map<std::string, Function> functions_;
  std::set<std::string> called_;
  // For each function that is running, the variables that its own ones hide.
  std::vector<std::map<std::string, std::shared_ptr<const Variable>>> hidden_;
  const Gap* last_gap_ = nullptr;  // that arithmetic met
  bool is_in_condition_ = false;
  int open_branches_ = 0;                    // that may not be taken
  std::multiset<const ShellNode*> running_;  // the bodies of functions
  std::size_t launches_before_last_ = 0;     // how many there were before the last command
};

}  // namespace kvcontract
