#pragma once

#include <reprise/plugin.hpp>

namespace reprise::redis {

inline sdk::Manifest manifest() {
  return {"redis",
          REPRISE_VERSION,
          "A cache tier in Redis or Valkey, which replicas share",
          {{"url", REPRISE_OPTION_STRING, "redis://127.0.0.1:6379",
            "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or unix://PATH"},
           {"password", REPRISE_OPTION_SECRET, "", "In place of one in the url"},
           {"size", REPRISE_OPTION_SIZE, "4G", "The most to hold; give all replicas the same"},
           {"prefix", REPRISE_OPTION_STRING, "reprise:", "What the names of its keys start with"},
           {"timeout_ms",
            REPRISE_OPTION_INTEGER,
            "2000",
            "The longest wait to connect, or for more of an answer",
            {},
            10,
            600'000}}};
}

}  // namespace reprise::redis
