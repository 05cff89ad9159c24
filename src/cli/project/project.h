#pragma once

#include <vector>

#include "core/report.h"
#include "project/project_file.h"

namespace kvcontract {

// Checks every deployment, on all cores, and returns the reports in the order of the file. Bad
// input stops only the deployment that has it, but a bad contract is an InputError.
std::vector<Report> check(const Project& project);

}  // namespace kvcontract
