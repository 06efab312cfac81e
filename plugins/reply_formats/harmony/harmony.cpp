#include "harmony.hpp"

REPRISE_PLUGIN(reprise::reply_formats::Harmony)
