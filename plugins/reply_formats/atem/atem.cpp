#include "atem.hpp"

REPRISE_PLUGIN(reprise::reply_formats::Atem)
