add_library(compressors_shared STATIC
  shared/anchors.cpp shared/attention_scorer.cpp shared/editor.cpp shared/epoch.cpp
  shared/passage.cpp shared/scorer_model.cpp shared/selection.cpp shared/settings.cpp
  shared/shortener.cpp)
target_link_libraries(compressors_shared PUBLIC Reprise::sdk)
set_target_properties(compressors_shared PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

foreach(name flowkv pflash)
  reprise_add_plugin(${name} ${name}/${name}.cpp)
  target_link_libraries(${name}_plugin PRIVATE compressors_shared)
endforeach()
