// From a request to fuzz, to its verdict.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "checks/request.h"
#include "contracts/library.h"
#include "core/report.h"
#include "kernels/implementation.h"
#include "properties/fuzz_request.h"
#include "properties/space.h"

namespace kvcontract {

// The kernel under test.
struct Subject {
  std::vector<Implementation> jobs;  // one for each thread
  std::set<Feature> features;        // that it is known to have, beyond the default ones
};

// Throws InputError if --kernel names none, or one that cannot run here.
Subject load_subject(const FuzzRequest& options);

struct FuzzHost {
  std::function<void(const std::string& line)> show_progress;
  // Keeps a failing case's replay text, and adds to the finding how to run it.
  std::function<void(const std::string& case_text, Finding& finding)> keep_failure;
};

// One report for each deployment that the request describes. Throws InputError for a bad flag.
std::vector<Report> fuzz(Library& library, Request request, const FuzzRequest& options,
                         const Subject& subject, const FuzzHost& host);

}  // namespace kvcontract
