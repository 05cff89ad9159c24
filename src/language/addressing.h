#pragma once

#include "core/cache_layout.h"
#include "language/scope.h"

namespace kvcontract {

// Where the contract's axes put the keys and values of the layer and rank that are bound. They are
// in `cache`, or else in `key_cache` and `value_cache`. Where nothing holds values, as in a latent
// cache, they are the first channels of the keys.
//
// Throws InputError if a size is not known, or the axes are not those of a cache.
CacheLayout cache_layout(Scope& scope);

}  // namespace kvcontract
