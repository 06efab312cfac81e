#include "hermes.hpp"

REPRISE_PLUGIN(reprise::reply_formats::Hermes)
