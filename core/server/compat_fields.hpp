// Fields as llama-server and vLLM spell them. Each does what it does there, or is refused: to
// ignore one would give another result than its sender expects. Both functions throw Error to
// refuse.
#pragma once

#include "core/chat/pipeline/pipeline.hpp"
#include "core/server/fields.hpp"

namespace reprise {

/// Reads the fields that steer sampling and stopping, and refuses those that are not supported.
void parse_compat_fields(const ChatPipeline& pipeline, RequestBody& body, Request& request);

/// Reads the fields that constrain the answer, or limit the reasoning.
void parse_compat_output_options(RequestBody& body, OutputOptions& output_options);

}  // namespace reprise
