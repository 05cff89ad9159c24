include(${PROJECT_SOURCE_DIR}/cmake/shell_grammar.cmake)

kvcontract_layer(launch
  SOURCES commands.cpp compose.cpp containers.cpp dockerfile.cpp host.cpp
          kubernetes.cpp launch_files.cpp launch_folders.cpp launches.cpp markdown.cpp placed_text.cpp reading.cpp
          servers.cpp shell.cpp shell_builtins.cpp shell_conditions.cpp shell_expansion.cpp
          shell_filters.cpp shell_syntax.cpp slurm.cpp systemd.cpp variables.cpp yaml_tree.cpp
          routers.cpp stores.cpp
  USES resolve
  LIBRARIES shell_grammar external::re2 external::yaml-cpp
  TESTS launch_files_test.cpp shell_test.cpp)
