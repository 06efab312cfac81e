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

  /// Whether it changed anything. The host refuses a bad change, and the call then fails.
  bool show(const std::vector<Message>& messages, compress::HistoryView::Call call) const {
    compress::HistoryView::Sizes sizes;
    for (const Message& message : messages) {
      sizes.tokens += sizes.messages.emplace_back(8 + tokenizer_.encode({message.content}).size());
    }
    const compress::Cuts none;
    const compress::HistoryView view(
        messages, none, sizes, tokenizer_, [] { return false; }, call);
    auto epoch = sdk::sized<reprise_epoch>();
    if (call == compress::HistoryView::Call::compress) {
      sdk::checked(table.compress, editor_.get(), view.get(), &epoch);
    } else if (table.prepare != nullptr) {
      sdk::checked(table.prepare, editor_.get(), view.get());
    }
    return view.first_changed() < messages.size();
  }

  const reprise_compressor& table;

 private:
  const Tokenizer tokenizer_ = letter_tokenizer();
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
  it.show(sample_run(12), Call::prepare);
  on_threads([&](unsigned) {
    require(it.show(sample_run(12), Call::compress),
            "it left a history beyond the context as it was");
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
