# Sets KVCONTRACT_HAS_CUDA, and enables the language, where there is an nvcc that knows C++20.
# Sanitized builds run the device code in the emulator alone, so they do without nvcc.
option(KVCONTRACT_CUDA "Build the CUDA kernels if nvcc is found" ON)

set(has_cuda OFF)
if(KVCONTRACT_CUDA AND NOT KVCONTRACT_SANITIZE)
  find_package(CUDAToolkit 12 QUIET)
  if(CUDAToolkit_FOUND)
    # An nvcc that refuses this machine's C++ compiler must not stop the rest of the build.
    include(CheckLanguage)
    check_language(CUDA)
    if(CMAKE_CUDA_COMPILER)
      set(has_cuda ON)
    endif()
  endif()
endif()
set(KVCONTRACT_HAS_CUDA ${has_cuda} CACHE INTERNAL "")
message(STATUS "CUDA kernels: ${KVCONTRACT_HAS_CUDA}")
if(NOT KVCONTRACT_HAS_CUDA)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()
# Machine code for Ampere, Ada and Hopper, and PTX that the driver compiles for anything newer.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
# The static runtime looks for the driver at its first call, so the program starts without one.
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)

# CMake learnt nvcc's flag for C++20 in 3.25.2.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)

set(nvcc_options --expt-relaxed-constexpr -lineinfo)
if(KVCONTRACT_WERROR)
  list(APPEND nvcc_options --Werror=all-warnings)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
