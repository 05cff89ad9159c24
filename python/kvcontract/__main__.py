"""`python -m kvcontract`, for where the environment's programs are not on the PATH."""

import os
import sys

from kvcontract._program import environment, program

if __name__ == "__main__":
    os.execve(program(), [program(), *sys.argv[1:]], environment())
