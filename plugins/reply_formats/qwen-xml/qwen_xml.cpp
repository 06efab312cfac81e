#include "qwen_xml.hpp"

REPRISE_PLUGIN(reprise::reply_formats::QwenXml)
