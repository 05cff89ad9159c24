#include "language/expression.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "core/error.h"
#include "core/text.h"
#include "language/functions.h"
#include "language/limits.h"
#include "language/tokens.h"

namespace kvcontract {
namespace {

// Recursive descent, with precedence climbing for the operators.
class ExpressionParser {
 public:
  ExpressionParser(const Value& source, std::size_t first_byte) : tokens_(source, first_byte) {}

  Tokens& tokens() { return tokens_; }

  Expression expression() {
    if (++nesting_ > limits::expression_nesting) tokens_.fail("this is nested too deeply");
    const std::size_t start = tokens_.next_byte();
    Expression result = disjunction();
    if (tokens_.take_if("if")) {
      Expression condition = disjunction();
      tokens_.expect("else");
      result =
          node(Kind::conditional, start, std::move(result), std::move(condition), expression());
    }
    --nesting_;
    return result;
  }

 private:
  using Kind = Expression::Kind;

  template <class... Operands>
  Expression node(Kind kind, std::size_t start, Operands&&... operands) {
    static_assert(limits::expression_bytes <= UINT16_MAX);
    Expression result{.kind = kind,
                      .first_byte = static_cast<std::uint16_t>(start),
                      .end_byte = static_cast<std::uint16_t>(tokens_.taken_end_byte()),
                      .source = tokens_.source()};
    if constexpr (sizeof...(operands) > 0) result.operands.reserve(sizeof...(operands));
    (result.operands.push_back(std::forward<Operands>(operands)), ...);
    return result;
  }

  template <class... Operands>
  Expression operation(std::string_view symbol, std::size_t start, Operands&&... operands) {
    Expression result = node(Kind::call, start, std::forward<Operands>(operands)...);
    result.function = find_function(symbol);
    return result;
  }

  Expression literal(Value value, std::size_t start) {
    Expression result = node(Kind::literal, start);
    result.value = std::move(value);
    return result;
  }

  Expression named(Kind kind, std::string_view name, std::size_t start) {
    Expression result = node(kind, start);
    result.name = name;
    return result;
  }

  bool is_next(std::initializer_list<std::string_view> words) const {
    const std::string_view next = tokens_.peek();
    return !next.empty() && std::ranges::any_of(words, [&](std::string_view word) {
      return word[0] == next[0] && word == next;
    });
  }

  // How tightly each operator binds. `not` stands before its operand, or before `in`.
  enum class Binding {
    none,
    disjunction,
    conjunction,
    negation,
    comparison,
    fallback,
    sum,
    product
  };

  Binding next_binding() const {
    const std::string_view next = tokens_.peek();
    switch (next.empty() ? ' ' : next[0]) {
      case '*':
      case '/':
      case '%':
        return Binding::product;
      case '+':
      case '-':
        return Binding::sum;
      case '?':
        return next == "??" ? Binding::fallback : Binding::none;
      case '<':
      case '>':
        return Binding::comparison;
      case '=':
      case '!':
      case 'i':
      case 'n':
        return is_next({"==", "!=", "in", "not"}) ? Binding::comparison : Binding::none;
      case 'a':
        return next == "and" ? Binding::conjunction : Binding::none;
      case 'o':
        return next == "or" ? Binding::disjunction : Binding::none;
      default:
        return Binding::none;
    }
  }

  Expression disjunction() { return tighter_than(Binding::none); }

  Expression tighter_than(Binding loose) {
    const std::size_t start = tokens_.next_byte();
    const bool is_negated = loose < Binding::negation && tokens_.take_if("not");
    Expression left =
        is_negated ? operation("not", start, tighter_than(Binding::negation)) : signed_term();
    Binding last = is_negated ? Binding::negation : Binding::product;
    for (Binding next = next_binding(); next > loose && next <= last; next = next_binding()) {
      left = joined(std::move(left), next, start);
      // Comparisons do not chain: `a < b < c` would not mean what it says.
      last = next == Binding::comparison ? Binding::negation : next;
    }
    return left;
  }

  // Takes the operator that follows `left`, and its other operand.
  Expression joined(Expression&& left, Binding binding, std::size_t start) {
    const std::string_view symbol = tokens_.take();
    if (symbol == "not") {
      tokens_.expect("in");
      return operation("not", start,
                       operation("in", start, std::move(left), tighter_than(binding)));
    }
    Expression right = tighter_than(binding);
    if (binding == Binding::comparison || binding > Binding::fallback)
      return operation(symbol, start, std::move(left), std::move(right));
    const Kind kind = binding == Binding::fallback      ? Kind::fallback
                      : binding == Binding::conjunction ? Kind::conjunction
                                                        : Kind::disjunction;
    return node(kind, start, std::move(left), std::move(right));
  }

  Expression signed_term() {
    const std::size_t start = tokens_.next_byte();
    return tokens_.take_if("-") ? operation("-", start, literal(0, start), term()) : term();
  }

  Expression term() {
    const std::size_t start = tokens_.next_byte();
    Expression result = atom();
    while (tokens_.peek() == "." || tokens_.peek() == "[") {
      const bool is_dotted = tokens_.take() == ".";
      Expression key = is_dotted ? literal(std::string(key_name()), start) : expression();
      if (!is_dotted) tokens_.expect("]");
      result = node(Kind::member, start, std::move(result), std::move(key));
    }
    return result;
  }

  std::string_view key_name() {
    return tokens_.kind() == Tokens::Kind::text ? quoted() : tokens_.take_name();
  }

  std::string_view quoted() {
    const std::string_view text = tokens_.take();
    return text.substr(1, text.size() - 2);
  }

  Expression atom() {
    const std::size_t start = tokens_.next_byte();
    if (tokens_.kind() == Tokens::Kind::number) return literal(number(), start);
    if (tokens_.kind() == Tokens::Kind::text) return literal(std::string(quoted()), start);
    if (tokens_.kind() == Tokens::Kind::name) return word(start);
    if (tokens_.take_if(".")) return named(Kind::key, key_name(), start);
    if (tokens_.take_if("{")) return folded(map(start));
    if (tokens_.take_if("[")) return folded(items("]", start));
    if (!tokens_.take_if("(")) tokens_.fail_expecting("a value");
    Expression inner = expression();
    tokens_.expect(")");
    return inner;
  }

  static Expression folded(Expression container) {
    const std::vector<Expression>& operands = container.operands;
    const auto is_constant = [](const Expression& operand) {
      return operand.kind == Kind::literal || operand.value.is_container();
    };
    if (container.kind == Kind::comprehension || !std::ranges::all_of(operands, is_constant))
      return container;
    if (container.kind == Kind::list) {
      Value::List items;
      items.reserve(operands.size());
      for (const Expression& operand : operands) items.push_back(operand.value);
      container.value = std::move(items);
      return container;
    }
    Value::Map members;
    for (std::size_t at = 0; at < operands.size(); at += 2)
      members[operands[at].value.text()] = operands[at + 1].value;
    container.value = std::move(members);
    return container;
  }

  Value number() {
    const std::string_view text = tokens_.peek();
    const auto integer = parse_integer(text);
    double real = 0;
    const auto parsed = std::from_chars(text.begin(), text.end(), real);
    const bool is_real = text.find_first_of(".e") != std::string_view::npos &&
                         parsed.ec == std::errc() && parsed.ptr == text.end();
    if (!integer && !is_real) tokens_.fail(fmt::format("`{}` is not a 64-bit number", text));
    tokens_.take();
    return integer ? Value(*integer) : Value(real);
  }

  Expression word(std::size_t start) {
    const std::string_view name = tokens_.take_name();
    if (name == "true" || name == "false") return literal(name == "true", start);
    if (name == "null") return literal(Value::null(), start);
    if (name == "unknown") return literal(Value::unknown(), start);
    if (name == "model" && tokens_.take_if(".")) return name_of_model(tokens_.take_name(), start);
    return tokens_.take_if("(") ? call(name, start) : named(Kind::name, name, start);
  }

  Expression name_of_model(std::string_view last_word, std::size_t start) {
    constexpr std::string_view prefix = "model.";
    Expression result = node(Kind::name, start);
    result.name = result.text();
    if (result.name.size() > prefix.size() + last_word.size()) {  // it is written with spaces
      result.value = std::string(prefix).append(last_word);
      result.name = result.value.text();
    }
    return result;
  }

  Expression call(std::string_view name, std::size_t start) {
    Expression result = items(")", start);
    if (result.kind == Kind::comprehension) result = node(Kind::list, start, std::move(result));
    const std::size_t count = result.operands.size();
    if (name == "per_layer" && count == 1) {
      result.kind = Kind::per_layer;
      return result;
    }
    result.kind = Kind::call;
    result.function = find_function(name);
    if (result.function == nullptr) {
      throw InputError(result.origin(), fmt::format("there is no function `{}`{}", name,
                                                    did_you_mean(name, function_names())));
    }
    if (count < result.function->least_arguments || count > result.function->most_arguments) {
      throw InputError(result.origin(),
                       fmt::format("`{}` does not take {}", name,
                                   counted(std::ssize(result.operands), "argument")));
    }
    return result;
  }

  // A list or a comprehension, up to `close`.
  Expression items(std::string_view close, std::size_t start) {
    std::vector<Expression> operands;
    operands.reserve(2);
    while (tokens_.peek() != close) {
      operands.push_back(expression());
      if (operands.size() == 1 && tokens_.take_if("for")) {
        return comprehension(std::move(operands[0]), close, start);
      }
      if (!tokens_.take_if(",")) break;
    }
    tokens_.expect(close);
    Expression result = node(Kind::list, start);
    result.operands = std::move(operands);
    return result;
  }

  Expression comprehension(Expression item, std::string_view close, std::size_t start) {
    const std::string_view name = tokens_.take_name();
    Expression range = tokens_.take_if("in") ? disjunction() : literal(Value::null(), start);
    Expression condition = tokens_.take_if("if") ? disjunction() : literal(true, start);
    tokens_.expect(close);
    Expression result =
        node(Kind::comprehension, start, std::move(item), std::move(range), std::move(condition));
    result.name = name;
    return result;
  }

  Expression map(std::size_t start) {
    std::vector<Expression> operands;
    while (tokens_.peek() != "}") {
      operands.push_back(literal(std::string(key_name()), start));
      tokens_.expect(":");
      operands.push_back(expression());
      if (!tokens_.take_if(",")) break;
    }
    tokens_.expect("}");
    Expression result = node(Kind::map, start);
    result.operands = std::move(operands);
    return result;
  }

  Tokens tokens_;
  int nesting_ = 0;
};

}  // namespace

std::string_view Expression::text() const {
  if (!source.is(Value::Type::text)) return {};
  return std::string_view(source.text())
      .substr(first_byte, std::max(first_byte, end_byte) - first_byte);
}

Origin Expression::origin() const { return origin_within(source, first_byte, text().size()); }

Origin origin_within(const Value& source, std::size_t first_byte, std::size_t byte_count) {
  Origin origin = source.origin_or();
  if (!origin.span || !source.is(Value::Type::text)) return origin;
  // Escapes move the bytes; the start of the string then stands for them.
  const std::size_t start = origin.span->line_text->find(source.text(), origin.span->first_byte);
  if (start == std::string::npos) {
    const std::string_view opening =
        std::string_view(*origin.span->line_text).substr(origin.span->first_byte);
    if (opening != R"(""")" && opening != "'''") return origin;
    // The string starts on the next line, and its lines are the file's.
    const std::string_view before = std::string_view(source.text()).substr(0, first_byte);
    const std::size_t line_start = before.rfind('\n') + 1;
    const std::string_view rest = std::string_view(source.text()).substr(line_start);
    const std::string_view line = rest.substr(0, rest.find('\n'));
    const std::size_t column = before.size() - line_start;
    origin.span = {std::make_shared<const std::string>(line),
                   origin.span->line + 1 + std::ranges::count(before, '\n'), column,
                   std::min(byte_count, line.size() - column)};
    return origin;
  }
  origin.span->first_byte = start + first_byte;
  origin.span->byte_count = byte_count;
  return origin;
}

Expression parse_expression(const Value& source, std::size_t first_byte) {
  if (!source.is(Value::Type::text)) return {.value = source.from(Value()), .source = source};
  ExpressionParser parser(source, first_byte);
  Expression result = parser.expression();
  if (parser.tokens().kind() != Tokens::Kind::end) parser.tokens().fail_expecting("an operator");
  return result;
}

Template parse_template(const Value& source) {
  const std::string& text = source.text();
  Template parts;
  std::string literal;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_brace = text[at] == '{' || text[at] == '}';
    if (is_brace && text[at + 1] == text[at]) {
      literal += text[at++];
    } else if (text[at] != '{') {
      literal += text[at];
    } else {
      ExpressionParser parser(source, at + 1);
      parts.push_back({.value = std::exchange(literal, {})});
      parts.push_back(parser.expression());
      if (parser.tokens().peek() != "}") parser.tokens().fail_expecting("`}`");
      at = parser.tokens().next_byte();
    }
  }
  parts.push_back({.value = literal});
  return parts;
}

}  // namespace kvcontract
