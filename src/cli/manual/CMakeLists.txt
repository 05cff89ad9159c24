# The man page, the completions and docs/command-line.md are written from the program's own table
# of options, so that they cannot drift from it.
kvcontract_layer(manual SOURCES completions.cpp pages.cpp USES cli)
target_compile_definitions(kvcontract_manual PRIVATE KVCONTRACT_VERSION="${PROJECT_VERSION}")
target_compile_options(kvcontract_manual PRIVATE -O0)

add_executable(write_manual main.cpp)
target_link_libraries(write_manual PRIVATE kvcontract_manual)
target_compile_options(write_manual PRIVATE -O0)

add_custom_command(
  OUTPUT command-line.md kvcontract.man kvcontract.bash kvcontract.zsh kvcontract.fish
  COMMAND write_manual .
  DEPENDS write_manual)
add_custom_target(manual ALL DEPENDS command-line.md)
add_custom_target(command_line_page
  COMMAND ${CMAKE_COMMAND} -E copy command-line.md ${PROJECT_SOURCE_DIR}/docs)
add_dependencies(command_line_page manual)

if(KVCONTRACT_TESTS)
  kvcontract_pytest(manual manual_test.py)
endif()
