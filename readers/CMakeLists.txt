find_package(RapidJSON REQUIRED)

kvcontract_layer(readers
  SOURCES cursor.cpp dotted_keys.cpp formats.cpp gguf.cpp input.cpp irpa.cpp json.cpp lines.cpp
          mlir.cpp mlir_syntax.cpp parts.cpp paths.cpp safetensors.cpp utf16.cpp
  USES core)
