#include "llama_json.hpp"

REPRISE_PLUGIN(reprise::reply_formats::LlamaJson)
