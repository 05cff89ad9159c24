// How one table of a contract is laid over another: a version over its runtime, or a contract over
// what it extends.
#pragma once

#include "core/value.h"

namespace kvcontract {

// Tables merge key by key, but a rule's examples go whole, and only with the condition that they
// were written for. Where the condition changes and no new ones are given, they become `false`.
Value overridden(const Value& base, const Value& over);

}  // namespace kvcontract
