#include "core/cli/compare_command.hpp"

#include <fmt/format.h>

#include "core/chat/tokenizer/tokenizer.hpp"
#include "core/cli/bench.hpp"
#include "core/cli/compare/joined_nodes.hpp"
#include "core/cli/compare/lone_nodes.hpp"
#include "core/cli/compare/outcome.hpp"
#include "core/lib/base/log.hpp"

namespace reprise::compare {
namespace {

/// Prose, numbers and code, since each wakes other parts of a model.
constexpr const char* kText = R"(The harbour pilot boarded shortly before dawn, when the tide had
turned and the fog was beginning to lift. She asked the captain for the ship's draught, which was
11.4 metres, and worked out that they had about forty minutes to cross the bar. "We can wait for the
evening," she said, "or we can go now, but we cannot go slowly."

Tides are caused mainly by the Moon, whose pull is stronger on the near side of the Earth than on
the far side. Most coasts therefore see two high waters a day, each about 12 hours and 25 minutes
after the last. A rough height between them can be computed as follows:

```python
def height(low: float, high: float, hours: float) -> float:
    """Returns the water's height, so many hours after low water."""
    share = (1 - math.cos(math.pi * hours / 6.2)) / 2
    return low + share * (high - low)
```

Question: if low water is 0.8 m and high water is 4.6 m, how high is the water halfway between them?
Answer: the range is 4.6 - 0.8 = 3.8 m, and half of that is 1.9 m, so the water stands at 2.7 m.
Le navire est entré dans le port à sept heures, et personne ne l'a remarqué.
)";

Overrides other_side(Overrides overrides, const std::vector<std::string>& against) {
  bool has_profile = false;
  for (const std::string& it : against) {
    if (it.empty()) throw Error("--against is empty; give a profile, or KEY=VALUE");
    if (it.find('=') != it.npos && !std::filesystem::is_regular_file(it)) {
      const std::size_t equals = it.find('=');
      overrides.flags.push_back(
          parse_assignment(it.substr(0, equals), it.substr(equals + 1), "--against"));
      if (overrides.flags.back().key == "model.source") overrides.models.clear();
    } else if (std::exchange(has_profile, true)) {
      throw Error("--against names two profiles; give one, which may extend the other");
    } else {
      overrides.profile = it;
    }
  }
  return overrides;
}

/// Before any download. B's profile is read as if --profile had named it.
void require_sound_settings(const Overrides& overrides, const Overrides& against) try {
  load_config(against);
} catch (const Error& error) {
  const std::string_view message = error.what();
  const std::string_view flag = "--profile:";
  if (against.profile == overrides.profile || !message.starts_with(flag)) throw;
  throw Error(fmt::format("--against:{}, or a setting as KEY=VALUE", message.substr(flag.size())));
}

std::vector<Token> read_text(Setup& setup, const Options& options) {
  std::vector<Token> tokens = bench_tokens(
      *load_tokenizer(setup.checkpoint(), setup.runtime().plugins), options.text, kText);
  if (options.text.empty()) {
    for (std::size_t i = 0; tokens.size() < options.tokens; ++i) tokens.push_back(Token{tokens[i]});
  }
  if (tokens.size() < 2) throw Error("the text has only one token; give --text a longer one");
  tokens.resize(std::min<std::size_t>(tokens.size(), options.tokens));
  return tokens;
}

/// A failure is a result here, since the nodes may show its cause.
Rows logits_of(Setup& setup, Outcome& outcome) try {
  log::info("running " + setup.name());
  Rows rows = setup.logits();
  if (!std::ranges::all_of(*rows, [](float logit) { return std::isfinite(logit); }))
    outcome.failures.push_back(setup.name() + " gives logits that are not finite");
  return rows;
} catch (const sdk::Failure& failure) {
  outcome.failures.push_back(setup.name() + " fails: " + failure.what());
  return nullptr;
}

void compare_logits(Setup& a, Setup& b, Outcome& outcome) {
  const Rows got = logits_of(a, outcome);
  const Rows wanted = logits_of(b, outcome);
  outcome.setups = {a.description(), b.description()};
  if (!got || !wanted) return;
  outcome.identical = outcome.failures.empty() && *got == *wanted;
  const std::size_t width = a.graph().nodes.back().width;
  const std::size_t rows = got->size() / width;
  for (std::size_t row = 0; row < rows; ++row) {
    const Phase phase = rows - row > decoded_of(a.tokens()) ? kPrefill : kDecode;
    outcome.phases[phase].add(std::span(*wanted).subspan(row * width, width),
                              std::span(*got).subspan(row * width, width));
  }
  for (const check::Divergence& phase : outcome.phases) outcome.all.add(phase);
}

Findings compare_nodes(Setup& a, Setup& b) {
  if (a.checkpoint().format != b.checkpoint().format)
    return {.left_out = {"the nodes, since a GGUF file and a folder order their rows differently"}};
  log::info("comparing each node alone");
  Findings findings = compare_lone_nodes(a, b);
  for (Setup* setup : {&a, &b}) {
    if (findings.first_fault || !findings.left_out.empty()) break;
    log::info("comparing the layers of " + setup->name() + " with their nodes");
    try {
      findings.first_fault = find_fault_of_joined_nodes(*setup);
    } catch (const std::runtime_error& failure) {
      findings.left_out.push_back(
          fmt::format("the layers of {}: {}", setup->name(), failure.what()));
    }
  }
  return findings;
}

bool have_same_settings(const Runtime& a, const Runtime& b) {
  return std::ranges::equal(a.effective, b.effective, [](const Setting& x, const Setting& y) {
    return x.key == y.key && x.shown == y.shown;
  });
}

}  // namespace

int run(const Overrides& overrides, const Options& options) {
  const Overrides against = other_side(overrides, options.against);
  require_sound_settings(overrides, against);
  Setup a("A", overrides);
  Setup b("B", against);
  if (have_same_settings(a.runtime(), b.runtime())) {
    log::warning(
        "A and B have the same settings, as --set holds for both; give B its own with --against "
        "KEY=VALUE");
  }
  const std::vector<Token> text = read_text(a, options);
  if (read_text(b, options) != text)
    throw Error("A and B make different tokens of the text; compare two forms of one model");
  a.prepare(text);
  b.prepare(text);
  if (a.graph().nodes.back().width != b.graph().nodes.back().width)
    throw Error("A and B have vocabularies of different sizes; compare two forms of one model");

  Outcome outcome{.tokens = text.size()};
  compare_logits(a, b, outcome);
  if (!outcome.identical) outcome.findings = compare_nodes(a, b);
  (options.json ? print_json : print_text)(outcome);
  return outcome.findings.first_fault || !outcome.failures.empty() ? 1 : 0;
}

}  // namespace reprise::compare
