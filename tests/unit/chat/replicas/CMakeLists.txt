reprise_add_test(replicas simulation_test.cpp slow_tier_test.cpp
  USES reprise_miss reprise_scheduler reprise_transcript reprise_store)
