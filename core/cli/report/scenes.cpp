#include "core/cli/report/scenes.hpp"

#include <cmath>
#include <future>
#include <numeric>
#include <random>

namespace reprise::report {
namespace {

using check::Floats;

constexpr std::uint32_t kPage = REPRISE_WINDOW_PAGE;
/// It ends past the edge of any usual page or span, and past the samples' windows.
constexpr std::uint32_t kPrompt = 270;
constexpr std::uint32_t kLongestStep = 200;

const sdk::Node* find_node(const sdk::Graph& graph, std::string_view op) {
  const auto found = std::ranges::find(graph.nodes, op, &sdk::Node::op);
  return found == graph.nodes.end() ? nullptr : &*found;
}

/// Inputs are from 0 to 1, as both pixels and points on a grid are.
Script random_script(const sdk::Graph& graph, std::uint32_t length) {
  std::mt19937 random(length);
  Script script{std::vector<Token>(length)};
  if (const sdk::Node* embed = find_node(graph, "embed")) {
    for (Token& it : script.tokens) it = static_cast<Token>(random() % embed->weights[0].rows());
  }
  if (const sdk::Node* input = find_node(graph, "input")) {
    script.inputs.resize(std::size_t{length} * input->width);
    for (float& it : script.inputs) it = static_cast<float>(random() % 1000) / 1000;
  }
  return script;
}

void lay_on_grid(Script& script) {
  constexpr std::int32_t kColumns = 5;
  for (std::int32_t i = 0; i < std::ssize(script.tokens); ++i)
    script.positions.insert(script.positions.end(), {0, i / kColumns, i % kColumns});
}

void add_wanted(Script& script, const Oracle& oracle) {
  const auto or_null = [](const auto& values) { return values.empty() ? nullptr : values.data(); };
  script.wanted = oracle.rows({script.tokens, or_null(script.inputs), 0, or_null(script.positions),
                               or_null(script.lookahead)});
}

/// The oracle takes no embeddings. So it is given tokens, and the backend their rows in place of
/// other tokens'.
Script picture_script(const Oracle& oracle) {
  Script script = random_script(oracle.graph(), kPictureTokens);
  lay_on_grid(script);
  for (std::uint32_t i = kPictureTokens; i-- > 0;) script.lookahead.push_back(i);
  add_wanted(script, oracle);
  const sdk::Node* embed = find_node(oracle.graph(), "embed");
  check::require(embed != nullptr, "a model that takes pictures must have an embed node");
  const sdk::Tensor& table = embed->weights[0];
  const Floats rows = table.floats();
  for (Token& token : script.tokens) {
    const auto row = std::span(rows).subspan(token * table.columns(), table.columns());
    script.embeddings.insert(script.embeddings.end(), row.begin(), row.end());
    token = 0;
  }
  return script;
}

void reserve(Runner& runner, Sequence& sequence, std::uint32_t count) {
  check::require(
      sequence.reserve(count) && (runner.capacity().window == 0 || sequence.reserve_window(count)),
      "the pool is full, though it was planned for more");
}

void add_errors(std::span<const float> got, std::span<const float> wanted, std::size_t width,
                std::vector<double>& errors) {
  for (const double error : check::row_errors(got, wanted, width))
    errors.push_back(std::isnan(error) ? INFINITY : error);
}

/// Feeds each script whole to a sequence of its own, all in one step.
std::vector<double> play_whole(Runner& runner, std::span<const Script> scripts) {
  std::vector<std::unique_ptr<Sequence>> sequences;
  std::vector<Floats> results;
  std::vector<Feed> feeds;
  for (const Script& script : scripts) {
    Sequence& sequence = *sequences.emplace_back(runner.create());
    reserve(runner, sequence, script.tokens.size());
    feeds.push_back({.sequence = &sequence,
                     .tokens = script.tokens,
                     .logits = results.emplace_back(script.wanted.size(), NAN),
                     .inputs = script.inputs,
                     .embeddings = script.embeddings,
                     .positions = script.positions,
                     .lookahead = script.lookahead});
  }
  runner.step(feeds);
  std::vector<double> errors;
  for (std::size_t i = 0; i < scripts.size(); ++i)
    add_errors(results[i], scripts[i].wanted, runner.capacity().vocabulary, errors);
  return errors;
}

/// Throws unless each row's shortlist is its highest logits, and their share is right.
void read_listed_rows(const Sequence& sequence, const Shortlists& lists, std::size_t width,
                      Floats& rows) {
  const std::size_t count = rows.size() / width;
  const std::size_t length = lists.tokens.size() / count;
  const auto weight = [](double sum, float logit) { return sum + std::exp(double{logit}); };
  for (std::uint32_t index = 0; index < count; ++index) {
    const auto row = std::span(rows).subspan(index * width, width);
    sequence.read_logits(index, row);
    Floats others(row.begin(), row.end());
    const auto listed = std::span(lists.logits).subspan(index * length, length);
    for (std::size_t i = 0; i < length; ++i) {
      const auto token = static_cast<std::size_t>(lists.tokens[index * length + i]);
      check::require(token < width && std::exchange(others[token], -INFINITY) == listed[i],
                     "a shortlist has a token twice, or with another logit than its row's");
    }
    check::require(std::ranges::max(others) <= std::ranges::min(listed),
                   "a shortlist lacks one of the highest logits");
    const double share = std::accumulate(listed.begin(), listed.end(), 0.0, weight) /
                         std::accumulate(row.begin(), row.end(), 0.0, weight);
    check::require(std::abs(lists.shares[2 * index] / share - 1) <= REPRISE_SHARE_ERROR,
                   "a shortlist's share of the softmax is wrong");
  }
}

/// A sequence on its way through a script.
struct Stream {
  const Script* script;
  std::unique_ptr<Sequence> sequence;
  std::uint32_t length = 0;
  std::uint32_t window_start = 0;  ///< The window pages before this one have been dropped.
};

/// A stream's share of a step: the script's next tokens, then drafts of which the first are right.
struct Turn {
  Stream* stream;
  std::uint32_t count;
  std::uint32_t drafts = 0;
  std::uint32_t right = 0;
};

/// One page of a sequence. The last has the recurrent state too.
struct Page {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
  std::vector<std::byte> tokens;
  std::vector<std::byte> window;
  std::vector<std::byte> state;
  std::promise<std::string> fault;  ///< It is empty if all has arrived.
};
/// The backend shares them until they have arrived.
using Pages = std::vector<std::shared_ptr<Page>>;

class Stage {
 public:
  explicit Stage(Runner& runner) : runner_(runner), capacity_(runner.capacity()) {}

  /// If it is `listed` and the backend gives shortlists, the rows are read after the step.
  void step(const std::vector<Turn>& turns, bool listed, std::vector<double>& errors) {
    const std::size_t width = capacity_.vocabulary;
    std::vector<std::vector<Token>> tokens;
    std::vector<Floats> logits;
    std::vector<Feed> feeds;
    std::vector<Shortlists> lists(listed && capacity_.shortlist > 0 ? turns.size() : 0);
    for (const Turn& turn : turns) {
      const std::uint32_t all = turn.count + turn.drafts;
      const auto first = turn.stream->script->tokens.begin() + turn.stream->length;
      std::vector<Token>& fed = tokens.emplace_back(first, first + all);
      for (Token& wrong : std::span(fed).last(turn.drafts - turn.right)) wrong = wrong == 0 ? 1 : 0;
      const std::size_t rows = std::min<std::size_t>(all, capacity_.step_outputs / turns.size());
      reserve(runner_, *turn.stream->sequence, all);
      feeds.push_back({.sequence = turn.stream->sequence.get(),
                       .tokens = fed,
                       .logits = logits.emplace_back(rows * width, NAN),
                       .draft_count = turn.drafts,
                       .shortlists = lists.empty() ? nullptr : &lists[feeds.size()]});
    }
    runner_.step(feeds);
    for (std::size_t i = 0; i < turns.size(); ++i) {
      const Turn& turn = turns[i];
      Stream& stream = *turn.stream;
      if (turn.drafts > 0) stream.sequence->accept_drafts(turn.right);
      if (!lists.empty()) read_listed_rows(*stream.sequence, lists[i], width, logits[i]);
      stream.length += turn.count + turn.right;
      const std::size_t kept = logits[i].size() - (turn.drafts - turn.right) * width;
      add_errors(std::span(logits[i]).first(kept),
                 std::span(stream.script->wanted).first(stream.length * width).last(kept), width,
                 errors);
      drop_old_pages(stream);
    }
  }

  /// Begins the exports that a tier would get: of the windows, only what is still held.
  Pages send(const Stream& source) const {
    Pages pages;
    for (std::uint32_t first = 0; first < source.length; first += kPage) {
      const auto page = pages.emplace_back(std::make_shared<Page>());
      page->first = first;
      page->count = std::min(kPage, source.length - first);
      page->tokens.resize(page->count * capacity_.token_bytes);
      if (first >= source.window_start)
        page->window.resize(page->count * capacity_.window_token_bytes);
      if (first + page->count == source.length) page->state.resize(capacity_.state_bytes);
      source.sequence->begin_export(
          {first, page->count, page->tokens, page->window, page->state,
           [page](const char* fault) { page->fault.set_value(fault != nullptr ? fault : ""); }});
    }
    return pages;
  }

  Stream receive(const Script& script, const Pages& pages) {
    Stream made{&script, runner_.create()};
    for (const auto& page : pages) {
      const std::string fault = page->fault.get_future().get();
      check::require(fault.empty(), "an export failed: " + fault);
      check::require(made.sequence->reserve(page->count), "the pool has no room for an import");
      made.sequence->import_tokens(page->count, page->tokens);
      made.length += page->count;
    }
    for (const auto& page : pages) {
      if (page->window.empty()) {
        made.window_start = page->first + kPage;
        continue;
      }
      check::require(made.sequence->import_window(page->first, page->count, page->window),
                     "the pool has no room for a window");
    }
    if (capacity_.state_bytes > 0) made.sequence->import_state(pages.back()->state);
    return made;
  }

  Stream fork(const Stream& source) {
    Stream made{source.script, source.sequence->fork(source.length), source.length,
                source.window_start};
    check::require(made.sequence != nullptr, "the pool has no room for a fork");
    if (capacity_.state_bytes == 0) return made;
    std::vector<std::byte> state(capacity_.state_bytes);
    source.sequence->export_state(state);
    made.sequence->import_state(state);
    return made;
  }

 private:
  void drop_old_pages(Stream& stream) const {
    while (capacity_.window > 0 &&
           stream.window_start + kPage + capacity_.window <= stream.length) {
      stream.sequence->drop_window(stream.window_start);
      stream.window_start += kPage;
    }
  }

  Runner& runner_;
  const Capacity& capacity_;
};

}  // namespace

std::vector<Script> decoder_scripts(const Oracle& oracle, bool has_picture) {
  std::vector<Script> scripts;
  for (const std::uint32_t length : {kPrompt + 40, 56U, 24U})
    add_wanted(scripts.emplace_back(random_script(oracle.graph(), length)), oracle);
  if (has_picture) scripts.push_back(picture_script(oracle));
  return scripts;
}

void play_decoder(Runner& runner, const std::vector<Script>& scripts, const Announce& announce,
                  SceneErrors& errors) {
  Stage stage(runner);
  const auto play = [&](Scene scene, const std::vector<Turn>& turns, int times = 1) {
    announce(scene);
    for (int i = 0; i < times; ++i)
      stage.step(turns, scene == kDecode || scene == kDrafts, errors[scene]);
  };
  Stream deep{&scripts[0], runner.create()};
  const std::uint32_t longest = std::min(kLongestStep, runner.capacity().step_tokens);
  while (deep.length < kPrompt) play(kPrefill, {{&deep, std::min(longest, kPrompt - deep.length)}});
  play(kDecode, {{&deep, 1}}, 7);
  {
    Stream middle{&scripts[1], runner.create()};
    Stream fresh{&scripts[2], runner.create()};
    play(kBatch, {{&middle, 33}, {&deep, 1}, {&fresh, 5}});
    play(kBatch, {{&deep, 1}, {&middle, 1}, {&fresh, 1}}, 3);
    if (runner.capacity().draft_tokens >= kSceneDrafts) {
      play(kDrafts, {{&deep, 1, 4, 2}, {&middle, 1, 3, 0}, {&fresh, 1}});
      play(kDrafts, {{&deep, 1, 2, 2}});
      play(kDrafts, {{&deep, 1}, {&middle, 1}, {&fresh, 1}}, 2);
    }
  }
  announce(kExport);
  const Pages pages = stage.send(deep);
  play(kExport, {{&deep, 1}});
  Stream imported = stage.receive(*deep.script, pages);
  play(kExport, {{&imported, 3}}, 2);
  Stream forked = stage.fork(deep);
  play(kExport, {{&forked, 1}, {&deep, 1}, {&imported, 1}}, 2);
  if (scripts.size() > 3) {
    announce(kPicture);
    errors[kPicture] = play_whole(runner, std::span(scripts).last(1));
  }
}

std::vector<Script> encoder_scripts(const Oracle& oracle, bool has_grid) {
  const std::uint32_t joined = oracle.joined();
  std::vector<Script> scripts;
  for (const std::uint32_t length : {140U, 37U, 5U}) {
    Script& script = scripts.emplace_back(
        random_script(oracle.graph(), (length + joined - 1) / joined * joined));
    if (has_grid) lay_on_grid(script);
    add_wanted(script, oracle);
  }
  return scripts;
}

void play_encoder(Runner& runner, const std::vector<Script>& scripts, const Announce& announce,
                  SceneErrors& errors) {
  announce(kPrefill);
  errors[kPrefill] = play_whole(runner, std::span(scripts).first(1));
  announce(kBatch);
  errors[kBatch] = play_whole(runner, scripts);
}

}  // namespace reprise::report
