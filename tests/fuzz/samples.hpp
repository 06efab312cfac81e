// What the seeds of several fuzzers share.
#pragma once

#include <array>
#include <string>

namespace reprise::test {

inline constexpr std::array kCallFormats = {"hermes", "xml", "llama"};

inline const std::string kToolSchema =
    R"({"type":"object","properties":{"a":{"type":"string","maxLength":3},)"
    R"("n":{"type":["integer","null"],"default":1},"l":{"type":"array","items":{"$ref":"#"}}},)"
    R"("required":["a"]})";

}  // namespace reprise::test
