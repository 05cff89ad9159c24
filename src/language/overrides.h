// How one table of a contract is laid over another: a version over its runtime, or a contract over
// what it extends.
#pragma once

#include <functional>
#include <string>

#include "core/value.h"

namespace kvcontract {

// Tables merge key by key, but a rule's examples go whole, and only with the condition that they
// were written for. Where the condition changes and no new ones are given, they become `false`.
Value overridden(const Value& base, const Value& over);

// Throws InputError where `over` removes what `base` lacks, or adds what looks meant to change it.
// An amendment is a version, or a contract that says what it extends.
void check_overrides(const Value& base, const Value& over, bool is_amendment,
                     const std::function<bool(const std::string& name)>& is_used);

}  // namespace kvcontract
