# kvcontract_embed(OUTPUT FUNCTION FILES...) compiles text files into the program, as
# `std::span<const EmbeddedFile> FUNCTION()`. This file is also the script that writes OUTPUT.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(kvcontract_embed output function)
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${CMAKE_COMMAND} -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/${output} -DFUNCTION=${function}
              -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${ARGN}" -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${ARGN} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      VERBATIM)
    set_source_files_properties(${output} PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings
                                                     SKIP_UNITY_BUILD_INCLUSION ON)
  endfunction()
  return()
endif()

set(entries "")
foreach(file IN LISTS FILES)
  file(READ ${file} text)
  file(RELATIVE_PATH path ${ROOT} ${file})
  string(APPEND entries "    {\"${path}\", R\"embedded(${text})embedded\"sv},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"core/embedded.h\"

namespace kvcontract {

std::span<const EmbeddedFile> ${FUNCTION}() {
  using namespace std::string_view_literals;
  static constexpr EmbeddedFile files[] = {
${entries}  };
  return files;
}

}  // namespace kvcontract
")
