#include "core/engine/cache/summary_format.hpp"

#include "core/lib/base/binary.hpp"

namespace reprise::cache {
namespace {

using binary::Is;

struct SummaryFormat {
  static void fields(auto& io, Is<Fingerprint> auto& print) {
    io(print.size, print.blocks);
    const std::size_t room = print.blocks.size() * Fingerprint::kBlock;
    io.require(print.size <= room && room - print.size < Fingerprint::kBlock);
  }
  static void fields(auto& io, Is<MessagePrint> auto& m) {
    io(m.role, m.content, m.reasoning, m.calls, m.labels, m.gist, m.pictures);
    io.require(m.role >= Role::system && m.role <= Role::tool);
  }
  static void fields(auto& io, Is<Outline> auto& o) {
    io(o.messages, o.tools, o.variables, o.reply);
  }
  static void fields(auto& io, Is<ResumePointRef> auto& claim) { io(claim.position, claim.key); }
  static void fields(auto& io, Is<ConversationSummary> auto& r) {
    io(r.model.name, r.model.weights, r.model.kv_layout, r.model.numerics);
    io(r.keys, r.tokens, r.prompt_length, r.prompt_digest, r.input_end, r.outline);
    io(r.claims, r.branches, r.superseded, r.written, r.saved);
    io.require(!r.keys.empty());
  }
};

}  // namespace

void append_record(std::vector<std::byte>& bytes, const ConversationSummary& record) {
  binary::Writer<SummaryFormat> write(bytes);
  write(record);
}

std::vector<ConversationSummary> parse_records(std::span<const std::byte> bytes) {
  std::vector<ConversationSummary> records;
  binary::Reader<SummaryFormat> read(bytes, "a list of conversations");
  while (!read.is_done()) read(records.emplace_back());
  return records;
}

}  // namespace reprise::cache
