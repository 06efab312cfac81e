#include "mistral_calls.hpp"

REPRISE_PLUGIN(reprise::reply_formats::MistralCalls)
