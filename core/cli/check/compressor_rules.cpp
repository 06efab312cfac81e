#include <fmt/format.h>

#include "core/chat/compress/history_view.hpp"
#include "core/cli/check/rules.hpp"

namespace reprise::check {
namespace {

constexpr std::uint32_t kContextTokens = 8192;

/// An agent's run that ends with a huge result. Characters of several bytes lie where cuts may
/// fall.
std::vector<Message> sample_run(int turns) {
  std::vector<Message> messages{{Role::system, "Be brief."}, {Role::user, "Mend the parser."}};
  for (int turn = 0; turn < turns; ++turn) {
    std::string listing;
    for (int line = 0; line < (turn + 1 < turns ? 60 : 600); ++line)
      listing += fmt::format("é{} step_{}(→ {})\n", line, turn, std::string(line % 5, 'x'));
    messages.push_back({Role::assistant, "", "Look first.", {{"id", "read", R"({"path":"a.c"})"}}});
    messages.push_back({Role::tool, listing, "", {}, "id"});
  }
  return messages;
}

class OpenEditor {
 public:
  explicit OpenEditor(const Subject& subject)
      : table(*subject.handle<reprise_compressor>(REPRISE_COMPRESSOR_INTERFACE).table),
        service_(subject.serve_if_named()),
        editor_(nullptr, table.close) {
    subject.open_or_skip([&] {
      reprise_editor* opened = nullptr;
      sdk::checked(table.open, &table, subject.plugin.host(), &opened);
      editor_.reset(opened);
    });
    auto needs = sdk::sized<reprise_compressor_needs>();
    sdk::checked(table.needs, editor_.get(), 0, &needs);
    sdk::checked(table.start, editor_.get(), kContextTokens);
  }

  std::uint32_t high_water() const { return table.high_water(editor_.get(), 0); }

  /// By the model's tokenizer, if there is a model.
  compress::HistoryView::Sizes sizes_of(const std::vector<Message>& messages) const {
    compress::HistoryView::Sizes sizes;
    for (const Message& message : messages) {
      sizes.tokens += sizes.messages.emplace_back(8 + tokenizer().encode({message.content}).size());
    }
    return sizes;
  }

  /// Returns the messages after its changes. The host refuses a bad one, and the call then fails.
  std::vector<Message> show(const std::vector<Message>& messages,
                            compress::HistoryView::Call call) const {
    const compress::HistoryView::Sizes sizes = sizes_of(messages);
    const compress::Cuts none;
    const compress::HistoryView view(
        messages, none, sizes, tokenizer(), [] { return false; }, call);
    auto epoch = sdk::sized<reprise_epoch>();
    if (call == compress::HistoryView::Call::compress) {
      sdk::checked(table.compress, editor_.get(), view.get(), &epoch);
    } else if (table.prepare != nullptr) {
      sdk::checked(table.prepare, editor_.get(), view.get());
    }
    return compress::apply_cuts({}, messages, view.edited()).conversation.messages;
  }

  const reprise_compressor& table;

 private:
  const Tokenizer& tokenizer() const {
    return service_ ? service_->pipeline().tokenizer() : letters_;
  }

  const Tokenizer letters_ = letter_tokenizer();
  std::unique_ptr<Service> service_;
  std::unique_ptr<reprise_editor, void (*)(reprise_editor*)> editor_;
};

void leaves_room(const OpenEditor& it) {
  const std::uint32_t mark = it.high_water();
  require(mark > 0 && mark <= kContextTokens,
          fmt::format("it is {} in a context of {}", mark, kContextTokens));
}

void shortens(const OpenEditor& it) {
  using Call = compress::HistoryView::Call;
  it.show(sample_run(0), Call::compress);
  // As in an epoch of the host's, all but the newest result still fitted, whatever the tokenizer.
  const std::uint32_t turn = it.sizes_of(sample_run(2)).tokens - it.sizes_of(sample_run(1)).tokens;
  const std::vector<Message> run = sample_run(static_cast<int>(1 + kContextTokens * 7 / 8 / turn));
  it.show(run, Call::prepare);
  const std::uint32_t whole = it.sizes_of(run).tokens;
  on_threads([&](unsigned) {
    const std::uint32_t left = it.sizes_of(it.show(run, Call::compress)).tokens;
    require_within("length in tokens", left, whole - 1,
                   "a history beyond the context, after an epoch");
  });
}

}  // namespace

Rules compressor_rules(const Subject& subject) {
  return {
      {"`high_water` is within the context", [&] { leaves_room(OpenEditor(subject)); }},
      {"an epoch shortens a long history, by changes that the host takes",
       [&] { shortens(OpenEditor(subject)); }},
  };
}

}  // namespace reprise::check
