# Makes a target `external::NAME` of each library whose headers needs.cmake found. With
# KVCONTRACT_STANDALONE they are linked statically, so that the program needs only the C and C++
# runtimes.
include(CheckCXXSourceCompiles)

function(kvcontract_headers target package)
  if(${package}_headers)
    add_library(${target} INTERFACE IMPORTED)
    target_include_directories(${target} INTERFACE ${${package}_headers})
  endif()
endfunction()

# `probe` is a program that uses the library. An archive that needs other libraries fails to link it.
function(kvcontract_library name package prefer_archive probe)
  kvcontract_headers(external::${name} ${package})
  if(prefer_archive)
    find_library(archive lib${name}.a NO_CACHE)
    if(archive)
      set(CMAKE_REQUIRED_LIBRARIES external::${name} ${archive} Threads::Threads)
      check_cxx_source_compiles("${probe}" ${name}_links_alone)
    endif()
  endif()
  if(${name}_links_alone)
    target_link_libraries(external::${name} INTERFACE ${archive} Threads::Threads)
    return()
  endif()
  if(KVCONTRACT_STANDALONE)
    message(STATUS "The program will need this machine's shared library of ${name}")
  endif()
  find_library(${name}_library ${name} REQUIRED)
  target_link_libraries(external::${name} INTERFACE ${${name}_library})
endfunction()

if(KVCONTRACT_STANDALONE)
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # for any library that has no archive
  kvcontract_headers(fmt::fmt libfmt-dev) # Debian has no archive of it
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
else()
  find_package(fmt REQUIRED)
endif()
# Before fmt 11, <fmt/core.h> is far quicker to compile than <fmt/format.h>. Later releases give it
# fmt::format only with this.
if(EXISTS ${libfmt-dev_headers}/fmt/base.h)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)
endif()

kvcontract_headers(external::cli11 libcli11-dev)
kvcontract_headers(external::dlpack libdlpack-dev)
kvcontract_headers(external::json nlohmann-json3-dev)
kvcontract_headers(external::toml libtomlplusplus-dev)
# Highway's library calibrates a timer when it is loaded, which would add 5 ms to every command.
kvcontract_headers(external::highway libhwy-dev)

# Each shared library adds to the time that the program takes to start.
kvcontract_library(pugixml libpugixml-dev ON
  "#include <pugixml.hpp>\nint main() { return pugi::xml_document().empty(); }")
kvcontract_library(rapidcheck librapidcheck-dev OFF "")
kvcontract_library(yaml-cpp libyaml-cpp-dev ON
  "#include <yaml-cpp/yaml.h>\nint main() { return YAML::Load(\"a\").IsMap(); }")
if(KVCONTRACT_PROGRAM)
  kvcontract_library(re2 libre2-dev ON
    "#include <re2/re2.h>\nint main() { return RE2(\"a\").ok(); }")
endif()
