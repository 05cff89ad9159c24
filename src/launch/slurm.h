// The GPUs and nodes that a Slurm job asks for.
#pragma once

#include "launch/reading.h"

namespace kvcontract {

// The `#SBATCH` lines before a script's first command.
void read_slurm_directives(const PlacedText& script, Host& host);

// The options of `srun` or `sbatch`, which beat those.
void read_slurm_options(const PlacedWords& words, Host& host);

// What Slurm sets for a job's script.
Environment job_variables(const Host& host);

// Follows `sbatch` into its script. Returns false if we do not have that.
bool submit_job(const Command& command, const Host& host, LaunchReading& reading);

}  // namespace kvcontract
