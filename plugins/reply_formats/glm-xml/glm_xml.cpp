#include "glm_xml.hpp"

REPRISE_PLUGIN(reprise::reply_formats::GlmXml)
