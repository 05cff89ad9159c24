#include "language/axes.h"

#include "core/text.h"
#include "language/tokens.h"

namespace kvcontract {
namespace {

std::string take_axis_name(Tokens& tokens) {
  if (parse_integer(tokens.peek()).value_or(0) > 0) return std::string(tokens.take());
  if (tokens.kind() != Tokens::Kind::name) tokens.fail_expecting("an axis");
  return std::string(tokens.take_name());
}

AxisTerm take_term(Tokens& tokens) {
  const std::size_t start = tokens.next_byte();
  AxisTerm term{.names = {take_axis_name(tokens)}};
  if (tokens.peek() == "/" || tokens.peek() == "%") {
    term.kind = tokens.take() == "/" ? AxisTerm::Kind::outer : AxisTerm::Kind::inner;
    term.names.push_back(take_axis_name(tokens));
  } else {
    while (tokens.take_if("+")) {
      term.kind = AxisTerm::Kind::joined;
      term.names.push_back(take_axis_name(tokens));
    }
  }
  term.text = tokens.source().text().substr(start, tokens.taken_end_byte() - start);
  term.origin = origin_within(tokens.source(), start, term.text.size());
  return term;
}

}  // namespace

Form parse_form(const Value& source) {
  Tokens tokens(source, 0);
  Form form;
  while (tokens.kind() != Tokens::Kind::end && tokens.peek() != "if") {
    std::vector<AxisTerm>& axis = form.axes.emplace_back();
    const bool flattened = tokens.take_if("(");
    do {
      axis.push_back(take_term(tokens));
    } while (flattened && !tokens.take_if(")"));
  }
  if (!form.axes.empty()) form.text = source.text().substr(0, tokens.taken_end_byte());
  if (tokens.take_if("if")) form.when = parse_expression(source, tokens.next_byte());
  return form;
}

}  // namespace kvcontract
