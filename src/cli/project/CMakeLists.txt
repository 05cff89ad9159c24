kvcontract_layer(project
  SOURCES patterns.cpp project.cpp project_file.cpp waivers.cpp
  USES check)
