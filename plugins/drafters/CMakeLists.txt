reprise_add_plugin(suffix suffix/suffix.cpp)

add_library(draft_follower OBJECT follower.cpp follower_track.cpp)
target_link_libraries(draft_follower PRIVATE Reprise::sdk)
set_target_properties(draft_follower PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
foreach(name model mtp)
  reprise_add_plugin(${name} ${name}/${name}.cpp)
  target_link_libraries(${name}_plugin PRIVATE draft_follower)
endforeach()
