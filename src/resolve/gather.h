#pragma once

#include <vector>

#include "language/library.h"
#include "resolve/deployment.h"
#include "resolve/roles.h"

namespace kvcontract {

// Reads what a request names, and returns at least one deployment. A file that cannot be read is
// listed in its opening report; a bad flag is an InputError.
std::vector<Deployment> gather(const Library& library, const Request& request);
// The same, with the paths already read and the runtime chosen.
std::vector<Deployment> gather(const Library& library, const Request& request,
                               const std::shared_ptr<const Evidence>& evidence,
                               const RuntimeChoice& choice);

}  // namespace kvcontract
