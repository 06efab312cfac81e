reprise_add_library(reference reference.cpp USES Reprise::sdk)

reprise_add_library(check
  backend_ops.cpp backend_sequences.cpp child.cpp compressor_rules.cpp delegate_watch.cpp
  drafter_rules.cpp family_rules.cpp kv_rules.cpp policy_rules.cpp rules.cpp tier_rules.cpp trial.cpp
  USES reprise_reference reprise_service)
