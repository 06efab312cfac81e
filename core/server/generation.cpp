#include "core/server/generation.hpp"

#include <algorithm>
#include <utility>

#include "core/chat/pipeline/pipeline.hpp"
#include "core/server/anthropic/billing_line.hpp"
#include "core/server/delivery.hpp"
#include "core/server/request_cost.hpp"
#include "core/server/request_memory.hpp"

namespace reprise {
namespace {

/// The choices of a chat whose turn has begun.
Choices choices_of(ChatRequest& chat) {
  if (chat.choices == 1) return Choices::only_one();
  Choices choices{
      .common = chat.request, .per_prompt = chat.choices, .renew = std::move(chat.renew)};
  Request& common = choices.common;
  choices.prompts.push_back({std::exchange(common.prompt, {}), common.sampling.seed});
  common.constraint = nullptr;
  common.stop_scope = nullptr;
  return choices;
}

/// Adds the room for the choices after the first, as many of which may run as there are slots.
void make_room_for_choices(const RouteCall& call, ExtraMemory& extra,
                           const OutputOptions& output_options, PreparedRequest& prepared) {
  const Choices& choices = prepared.choices;
  if (choices.size() == 1) return;
  call.pipeline.check(prepared.first);  // Clients know its words for a prompt that is too long.
  prepared.at_once = std::min<std::size_t>(choices.size(), call.memory.needs.slots);
  const std::uint64_t bytes =
      cost::of_later_choices(choices, prepared.at_once, prepared.first, output_options);
  Ledger::Charge more = extra.to_keep(bytes, "ask for fewer choices, or send fewer prompts");
  prepared.room =
      std::make_shared<std::pair<Ledger::Charge, Ledger::Charge>>(prepared.room, std::move(more));
}

}  // namespace

void generate(const RouteCall& call, ChatRequest chat, std::shared_ptr<EnvelopeEncoder> encoder,
              bool stream) {
  if (stream) call.early_stream->expect_stream();
  ExtraMemory extra(call.memory, call.request.body);
  extra.to_render(chat.conversation);
  drop_billing_lines(chat.conversation.messages, chat.request.report.warnings);
  chat.output_options.make_room = extra.for_schemas();
  PreparedRequest prepared{
      .turn = call.pipeline.begin_turn(chat), .encoder = std::move(encoder), .stream = stream};
  prepared.room = extra.to_answer(chat.request, chat.output_options, chat.rendered);
  prepared.choices = choices_of(chat);
  prepared.first = std::move(chat.request);
  make_room_for_choices(call, extra, chat.output_options, prepared);
  deliver(call, std::move(prepared));
}

void generate(const RouteCall& call, Choices raw, std::shared_ptr<EnvelopeEncoder> encoder,
              bool stream) {
  ExtraMemory extra(call.memory, call.request.body);
  PreparedRequest prepared{
      .first = raw.request(0), .encoder = std::move(encoder), .stream = stream};
  prepared.room = extra.to_answer(prepared.first);
  prepared.choices = raw.size() == 1 ? Choices::only_one() : std::move(raw);
  make_room_for_choices(call, extra, {}, prepared);
  deliver(call, std::move(prepared));
}

std::string preview(const RouteCall& call, ChatRequest& chat) {
  ExtraMemory extra(call.memory, call.request.body);
  extra.to_render(chat.conversation);
  drop_billing_lines(chat.conversation.messages, chat.request.report.warnings);
  return call.pipeline.preview(chat);
}

}  // namespace reprise
