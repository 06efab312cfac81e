#include "gemma_calls.hpp"

REPRISE_PLUGIN(reprise::reply_formats::GemmaCalls)
