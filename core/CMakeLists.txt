kvcontract_layer(core
  SOURCES choice.cpp dtype.cpp model.cpp origin.cpp quantity.cpp report.cpp shape.cpp
          text.cpp value.cpp
  TESTS dtype_test.cpp text_test.cpp value_test.cpp)
