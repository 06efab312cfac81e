#include "core/chat/compress/compressor.hpp"

#include <fmt/core.h>

#include <atomic>
#include <utility>

#include "core/chat/compress/fold.hpp"
#include "core/chat/compress/history_view.hpp"
#include "core/chat/compress/idle_work.hpp"
#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {

struct PendingCuts {
  std::vector<compress::FiledCuts> epochs;
  std::vector<Message> messages;  ///< As the client sent them.
  std::uint32_t tokens = 0;
  Key step{};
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

void prepare(const Session& session, const PendingCuts& pending,
             const std::function<bool()>& interrupted) {
  const Cuts none;
  try {
    const HistoryView view(pending.messages,
                           pending.epochs.empty() ? none : *pending.epochs.back().cuts,
                           {pending.tokens}, *session.tokenizer, interrupted,
                           HistoryView::Access::read, pending.partition);
    sdk::checked(session.plugin.table->prepare, session.editor, view.get());
  } catch (const std::exception& fault) {
    log::warning(fmt::format("the compressor {} could not work ahead: {}", session.plugin.name,
                             printable(fault.what())));
  }
}

/// For the calls whose failure stops the start.
template <class Function, class... Arguments>
void set_up(const Session& session, Function function, Arguments... arguments) {
  try {
    sdk::checked(function, arguments...);
  } catch (const sdk::Failure& failure) {
    throw Error(
        fmt::format("the compressor {} cannot start: {}", session.plugin.name, failure.what()));
  }
}

class Counted {
 public:
  explicit Counted(std::atomic<int>& count) : count_(count) { ++count_; }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --count_; }

 private:
  std::atomic<int>& count_;
};

}  // namespace
}  // namespace compress

struct Compressor::Impl {
  compress::Session session;
  Key root{};
  std::unique_ptr<compress::CutRecords> records;
  std::atomic<int> folding = 0;  ///< Requests that are here, and so not yet in the engine.
  std::atomic<bool> stopping = false;
  std::unique_ptr<compress::IdleWork> ahead;
};

Compressor::Compressor(const PluginHandle<reprise_compressor>& plugin) : impl_(new Impl{{plugin}}) {
  compress::Session& session = impl_->session;
  compress::set_up(session, plugin.table->open, plugin.table, plugin.host, &session.editor);
}

Compressor::~Compressor() {
  impl_->ahead.reset();
  impl_->session.plugin.table->close(impl_->session.editor);
}

Compressor::Needs Compressor::needs(bool crowded) {
  const compress::Session& session = impl_->session;
  auto needs = sdk::sized<reprise_compressor_needs>();
  compress::set_up(session, session.plugin.table->needs, session.editor, crowded ? 1 : 0, &needs);
  needs.device[sizeof needs.device - 1] = '\0';
  return {needs.heap_bytes, needs.model_bytes, needs.device};
}

void Compressor::start(Options options) {
  compress::Session& session = impl_->session;
  session.tokenizer = options.tokenizer;
  session.context = options.context;
  compress::set_up(session, session.plugin.table->start, session.editor, session.context);
  log::info(fmt::format("compressor: {}, for prompts over {} tokens", session.plugin.name,
                        session.high_water(0)));
  impl_->root = compress::root_of(*options.tokenizer);
  impl_->records = std::make_unique<compress::CutRecords>(options.store, std::move(options.model),
                                                          options.memory / 2, options.max_age);
  if (!options.idle || session.plugin.table->prepare == nullptr) return;
  impl_->ahead = std::make_unique<compress::IdleWork>(
      [&folding = impl_->folding, idle = std::move(options.idle)] {
        return folding == 0 && idle();
      },
      options.memory / 2);
}

CompressedPrompt Compressor::compress(Conversation conversation, const Render& render,
                                      const std::atomic<bool>* cancelled,
                                      const Partition& partition) const {
  const compress::Counted busy(impl_->folding);
  std::vector<Message> messages = std::exchange(conversation.messages, {});
  const std::vector<compress::Step> steps =
      compress::steps_of(partition.scoped(impl_->root), messages);
  std::string loss;
  compress::FiledCuts known = impl_->records->latest(steps, messages, loss);
  known.cuts = compress::fitted(known.cuts, messages);
  compress::Folded folded = compress::fold(
      impl_->session, conversation, messages, steps, known, render,
      [&] { return impl_->stopping || (cancelled != nullptr && *cancelled); }, partition);

  const std::uint32_t tokens = folded.rendering.size();
  CompressedPrompt result{std::move(folded.rendering.prompt),
                          std::move(folded.rendering.shortened.conversation)};
  if (!loss.empty()) {
    result.prompt.warnings.push_back(fmt::format(
        "the record of earlier cuts is lost ({}), so the compressor has made them again", loss));
  }
  for (std::size_t index = 0; index < folded.epochs.size(); ++index) {
    const compress::Cuts& cuts = *folded.epochs[index].cuts;
    const bool is_news = index >= folded.first_new || cuts.step == messages.size();
    if (is_news && !cuts.rewrite.empty()) result.epoch = cuts.rewrite;
    result.removed = cuts.removed;
  }
  result.pending = std::make_shared<const PendingCuts>(PendingCuts{
      std::move(folded.epochs), std::move(messages), tokens, steps.back().key, partition});
  return result;
}

void Compressor::stop() {
  impl_->stopping = true;
  if (impl_->ahead) impl_->ahead->stop();
}

void Compressor::remember(const std::shared_ptr<const PendingCuts>& pending) {
  for (const compress::FiledCuts& epoch : pending->epochs)
    impl_->records->keep(epoch, pending->partition.owner());
  impl_->records->note_answered(pending->step,
                                pending->epochs.empty() ? Key{} : pending->epochs.back().key);
  if (!impl_->ahead) return;
  impl_->ahead->add(
      [&session = impl_->session, pending](const std::function<bool()>& interrupted) {
        compress::prepare(session, *pending, interrupted);
      },
      compress::size_in_memory(*pending));
}

}  // namespace reprise
