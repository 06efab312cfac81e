reprise_add_library(compress
  compressor.cpp cut_records.cpp cuts.cpp fields.cpp fold.cpp history_view.cpp idle_work.cpp
  USES reprise_history Reprise::sdk)
