# A project of its own, which links a C kernel into a libFuzzer program:
#
#   CC=clang CXX=clang++ cmake -S examples/coverage -B build/coverage
#   cmake --build build/coverage && build/coverage/decode_fuzzer -max_total_time=60
cmake_minimum_required(VERSION 3.22)
project(my_kernels C CXX)

include(../../cmake/kernel_fuzzer.cmake)
kvcontract_add_kernel_fuzzer(decode_fuzzer KERNEL decode SOURCES ../kernels/decode.c
                             SET cache_dtype=f32 WITH window strided)
