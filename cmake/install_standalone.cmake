# Finds the libraries in the forms that leave the program needing only the C and C++ runtimes.
include(CheckCXXSourceCompiles)

# Debian has no archive of fmt.
add_library(fmt::fmt INTERFACE IMPORTED)
target_include_directories(fmt::fmt INTERFACE ${libfmt-dev_headers})
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)

# Sets the variable that the library's layer would look for it with. Some systems have no archive,
# or one that needs others, and a program for that machine alone is better than none.
function(kvcontract_use_archive variable package archive_name probe)
  find_library(archive ${archive_name} NO_CACHE)
  if(archive)
    set(CMAKE_REQUIRED_INCLUDES ${${package}_headers})
    set(CMAKE_REQUIRED_LIBRARIES ${archive} -pthread)
    check_cxx_source_compiles("${probe}" ${variable}_LINKS_ALONE)
  endif()
  if(${variable}_LINKS_ALONE)
    set(${variable} ${archive} CACHE FILEPATH "")
  else()
    message(WARNING "There is no ${archive_name} that links alone, so the program will need the "
                    "shared library of ${package}.")
    set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON PARENT_SCOPE)
  endif()
endfunction()

kvcontract_use_archive(RE2_LIBRARY libre2-dev libre2.a
  "#include <re2/re2.h>\nint main() { return RE2(\"a\").ok(); }")
kvcontract_use_archive(YAML_CPP_LIBRARY libyaml-cpp-dev libyaml-cpp.a
  "#include <yaml-cpp/yaml.h>\nint main() { return YAML::Load(\"a\").IsMap(); }")
