#include "core/chat/compress/compressor.hpp"

#include <fmt/format.h>

#include <atomic>
#include <utility>

#include "core/chat/compress/epochs.hpp"
#include "core/chat/compress/history_view.hpp"
#include "core/chat/compress/idle_work.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {

struct PendingCuts {
  std::vector<compress::KeyedCuts> epochs;
  std::vector<Message> messages;  ///< As the client sent them.
  std::uint32_t tokens = 0;
  Key boundary{};
  Partition partition;
};

namespace compress {
namespace {

/// Cuts are sized in tokens, so they belong to one vocabulary.
Key root_of(const Tokenizer& tokenizer) {
  KeyBuilder key("reprise cuts root");
  for (Token token = 0; static_cast<std::size_t>(token) < tokenizer.size(); ++token) {
    key.text(tokenizer.piece(token));
  }
  if (!tokenizer.build_id().empty()) key.text(tokenizer.build_id());
  return key.finish();
}

std::size_t size_in_memory(const PendingCuts& pending) {
  std::size_t bytes = 0;
  for (const Message& message : pending.messages) {
    bytes += sizeof message + message.content.size() + message.reasoning.size();
    for (const ToolCall& call : message.tool_calls) bytes += sizeof call + call.arguments.size();
    for (const MessagePicture& each : message.pictures) bytes += each.picture->file.size();
  }
  return bytes;
}

void prepare(const OpenCompressor& compressor, const PendingCuts& pending,
             const std::function<bool()>& interrupted) {
  const Cuts none;
  try {
    const HistoryView view(pending.messages,
                           pending.epochs.empty() ? none : *pending.epochs.back().cuts,
                           {pending.tokens}, *compressor.tokenizer, interrupted,
                           HistoryView::Call::prepare, pending.partition);
    sdk::checked(compressor.plugin.table->prepare, compressor.editor, view.get());
  } catch (const std::exception& fault) {
    log::warning(fmt::format("the compressor {} could not work ahead: {}", compressor.plugin.name,
                             printable(fault.what())));
  }
}

/// Makes one of the calls whose failure stops the start.
template <class Function, class... Arguments>
void set_up(const OpenCompressor& compressor, Function function, Arguments... arguments) {
  try {
    sdk::checked(function, arguments...);
  } catch (const sdk::Failure& failure) {
    throw Error(
        fmt::format("the compressor {} cannot start: {}", compressor.plugin.name, failure.what()));
  }
}

class ScopedCount {
 public:
  explicit ScopedCount(std::atomic<int>& count) : count_(count) { ++count_; }
  ScopedCount(const ScopedCount&) = delete;
  ScopedCount& operator=(const ScopedCount&) = delete;
  ~ScopedCount() { --count_; }

 private:
  std::atomic<int>& count_;
};

}  // namespace
}  // namespace compress

struct Compressor::Impl {
  compress::OpenCompressor compressor;
  Key root{};
  std::unique_ptr<compress::CutStore> cut_store;
  std::atomic<int> compressing = 0;  ///< Requests that are here, and so not yet in the engine.
  std::atomic<bool> stopping = false;
  std::unique_ptr<compress::IdleWork> ahead;
};

Compressor::Compressor(const PluginHandle<reprise_compressor>& plugin) : impl_(new Impl{{plugin}}) {
  compress::OpenCompressor& compressor = impl_->compressor;
  compress::set_up(compressor, plugin.table->open, plugin.table, plugin.host, &compressor.editor);
}

Compressor::~Compressor() {
  impl_->ahead.reset();
  impl_->compressor.plugin.table->close(impl_->compressor.editor);
}

Compressor::Needs Compressor::needs(bool crowded) {
  const compress::OpenCompressor& compressor = impl_->compressor;
  auto needs = sdk::sized<reprise_compressor_needs>();
  compress::set_up(compressor, compressor.plugin.table->needs, compressor.editor, crowded ? 1 : 0,
                   &needs);
  needs.device[sizeof needs.device - 1] = '\0';
  return {needs.heap_bytes, needs.model_bytes, needs.device};
}

void Compressor::start(Options options) {
  compress::OpenCompressor& compressor = impl_->compressor;
  compressor.tokenizer = options.tokenizer;
  compressor.context = options.context;
  compress::set_up(compressor, compressor.plugin.table->start, compressor.editor,
                   compressor.context);
  log::info(fmt::format("compressor: {}, for prompts over {} tokens", compressor.plugin.name,
                        compressor.high_water(0)));
  impl_->root = compress::root_of(*options.tokenizer);
  impl_->cut_store = std::make_unique<compress::CutStore>(options.store, std::move(options.model),
                                                          options.memory / 2, options.max_age);
  if (!options.idle || compressor.plugin.table->prepare == nullptr) return;
  impl_->ahead = std::make_unique<compress::IdleWork>(
      [&compressing = impl_->compressing, idle = std::move(options.idle)] {
        return compressing == 0 && idle();
      },
      options.memory / 2);
}

CompressedPrompt Compressor::compress(Conversation conversation, const Render& render,
                                      const std::atomic<bool>* cancelled,
                                      const Partition& partition) const {
  const compress::ScopedCount busy(impl_->compressing);
  std::vector<Message> messages = std::exchange(conversation.messages, {});
  const std::vector<compress::TurnBoundary> boundaries =
      compress::turn_boundaries(partition.scoped(impl_->root), messages);
  std::string loss;
  compress::KeyedCuts known = impl_->cut_store->latest(boundaries, messages, loss);
  known.cuts = compress::without_stale_cuts(known.cuts, messages);
  compress::EpochResult outcome = compress::run_epochs(
      impl_->compressor, conversation, messages, boundaries, known, render,
      [&] { return impl_->stopping || (cancelled != nullptr && *cancelled); }, partition);

  const std::uint32_t tokens = outcome.rendering.size();
  CompressedPrompt result{std::move(outcome.rendering.prompt),
                          std::move(outcome.rendering.shortened.conversation)};
  if (!loss.empty()) {
    result.prompt.warnings.push_back(fmt::format(
        "the record of earlier cuts is lost ({}), so the compressor has made them again", loss));
  }
  for (std::size_t index = 0; index < outcome.epochs.size(); ++index) {
    const compress::Cuts& cuts = *outcome.epochs[index].cuts;
    const bool is_news = index >= outcome.first_new || cuts.message_count == messages.size();
    if (is_news && !cuts.rewrite.empty()) result.epoch = cuts.rewrite;
    result.removed = cuts.removed;
  }
  result.pending = std::make_shared<const PendingCuts>(PendingCuts{
      std::move(outcome.epochs), std::move(messages), tokens, boundaries.back().key, partition});
  return result;
}

void Compressor::stop() {
  impl_->stopping = true;
  if (impl_->ahead) impl_->ahead->stop();
}

void Compressor::remember(const std::shared_ptr<const PendingCuts>& pending) {
  for (const compress::KeyedCuts& epoch : pending->epochs)
    impl_->cut_store->keep(epoch, pending->partition.owner());
  impl_->cut_store->note_answered(pending->boundary,
                                  pending->epochs.empty() ? Key{} : pending->epochs.back().key);
  if (!impl_->ahead) return;
  impl_->ahead->add(
      [&compressor = impl_->compressor, pending](const std::function<bool()>& interrupted) {
        compress::prepare(compressor, *pending, interrupted);
      },
      compress::size_in_memory(*pending));
}

}  // namespace reprise
