#include "core/chat/tokenizer/tokenizer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <reprise/error.hpp>

#include "core/chat/tokenizer/checkpoint_view.hpp"
#include "core/engine/plugin/registry.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/platform.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

struct Declined {
  std::string plugin;
  std::string reason;
};

[[noreturn]] void refuse_untaken(const Checkpoint& checkpoint, const std::vector<Declined>& all) {
  constexpr std::string_view kWayOut = "add a tokenizer plugin for it to plugins.path";
  if (all.size() == 1) throw Error(fmt::format("{}, or {}", all.front().reason, kWayOut));
  std::string reasons = all.empty() ? " (none is installed)" : "";
  for (const auto& [plugin, reason] : all) reasons += fmt::format(" ({}: {})", plugin, reason);
  throw Error(fmt::format("no tokenizer plugin takes {}; use another model, or {}{}",
                          printable(checkpoint.path.string()), kWayOut, reasons));
}

/// What stands behind a reprise_tokenizer_input.
struct Emitted {
  std::vector<Token> tokens;
  std::exception_ptr failure;

  static reprise_status append(const reprise_tokenizer_input* input, const Token* tokens,
                               std::size_t count) noexcept {
    Emitted& self = *static_cast<Emitted*>(input->context);
    try {
      self.tokens.insert(self.tokens.end(), tokens, tokens + count);
      return REPRISE_OK;
    } catch (...) {
      self.failure = std::current_exception();
      return REPRISE_FAILED;
    }
  }
};

}  // namespace

Tokenizer::Tokenizer(const Checkpoint& checkpoint,
                     std::span<const PluginHandle<reprise_tokenizer>> plugins) {
  std::vector<Declined> declined;
  CheckpointView view(checkpoint);
  for (const PluginHandle<reprise_tokenizer>& plugin : plugins) {
    reprise_text_encoder* opened = nullptr;
    try {
      sdk::checked(plugin.table->open, plugin.table, plugin.host, view.get(), &opened);
    } catch (const sdk::Failure& failure) {
      if (failure.status() != REPRISE_UNSUPPORTED) throw Error(printable(failure.what()));
      declined.push_back({plugin.name, printable(failure.what())});
      continue;
    }
    plugin_ = plugin.name;
    build_id_ = plugin.build_id;
    table_ = sdk::read_sized(plugin.table);
    encoder_ = {opened, table_.close};
    if (!encoder_) blame_plugin("opened the model, but gave no encoder");
    read_vocabulary();
    return;
  }
  refuse_untaken(checkpoint, declined);
}

void Tokenizer::read_vocabulary() {
  auto facts = sdk::sized<reprise_tokenizer_facts>();
  facts.unknown = -1;
  table_.facts(encoder_.get(), &facts);
  if (facts.token_count > REPRISE_TOKENIZER_MAX_TOKENS) {
    blame_plugin(fmt::format("has {} tokens, over the limit of {}", facts.token_count,
                             REPRISE_TOKENIZER_MAX_TOKENS));
  }
  pieces_.resize(facts.token_count);
  control_.resize(facts.token_count);
  for (Token token = 0; has(token); ++token) {
    std::size_t length = 0;
    std::uint32_t flags = 0;
    const char* bytes = table_.piece(encoder_.get(), token, &length, &flags);
    if (bytes != nullptr) pieces_[token] = {bytes, length};
    control_[token] = (flags & REPRISE_TOKEN_CONTROL) != 0;
  }
  prefix_ = read_tokens(facts.prefix, facts.prefix_count);
  suffix_ = read_tokens(facts.suffix, facts.suffix_count);
  end_tokens_ = read_tokens(facts.end_tokens, facts.end_token_count);
  if (facts.unknown != -1) unknown_ = read_tokens(&facts.unknown, 1).front();
  is_lossy_ = facts.is_lossy != 0;
  plugin_bytes_ = facts.memory_bytes;
  if (facts.revision != 0) build_id_ += fmt::format("{}/{}", plugin_, facts.revision);
}

std::vector<Token> Tokenizer::read_tokens(const Token* tokens, std::size_t count) const {
  if (tokens == nullptr) return {};
  require_known({tokens, count});
  return {tokens, tokens + count};
}

void Tokenizer::require_known(std::span<const Token> tokens) const {
  for (const Token token : tokens) {
    if (!has(token)) blame_plugin(fmt::format("gave the id {}, but has {} tokens", token, size()));
  }
}

void Tokenizer::blame_plugin(std::string_view fault) const {
  throw Error(fmt::format("the tokenizer {} {}; tell the plugin's author", plugin_, fault));
}

std::vector<Token> Tokenizer::encode(const PromptText& prompt) const {
  std::string literal(prompt.text.size(), '\0');
  for (const PromptText::Span& span : prompt.literal) {
    const std::size_t end = std::min(span.end, literal.size());
    if (span.begin < end) std::fill_n(&literal[span.begin], end - span.begin, '\1');
  }
  Emitted emitted;
  const reprise_tokenizer_input input{sizeof input,   prompt.text.data(), literal.data(),
                                      literal.size(), &emitted,           Emitted::append};
  try {
    sdk::checked(table_.encode, encoder_.get(), &input);
  } catch (const sdk::Failure& failure) {
    if (!emitted.failure) throw Error(printable(failure.what()));
  }
  if (emitted.failure) std::rethrow_exception(emitted.failure);
  require_known(emitted.tokens);
  return std::move(emitted.tokens);
}

std::optional<Token> Tokenizer::find(std::string_view spelling) const {
  const Token token = table_.find_token(encoder_.get(), spelling.data(), spelling.size());
  if (token == -1) return std::nullopt;
  require_known({&token, 1});
  return token;
}

std::string_view Tokenizer::shown(Token token, std::span<const Token> markers) const {
  return is_control(token) && std::ranges::count(markers, token) == 0 ? "" : piece(token);
}

std::shared_ptr<const Tokenizer> load_tokenizer(const Checkpoint& checkpoint,
                                                PluginRegistry& plugins) {
  std::vector<PluginHandle<reprise_tokenizer>> usable;
  for (const LoadedPlugin* plugin : plugins.all()) {
    if (plugin->table(REPRISE_TOKENIZER_INTERFACE) == nullptr) continue;
    try {
      usable.push_back(
          plugins.candidate<reprise_tokenizer>(plugin->name(), REPRISE_TOKENIZER_INTERFACE));
    } catch (const Error& error) {
      log::warning(error.what());  // Another plugin may now take a model that this one should.
    }
  }
  auto tokenizer = std::make_shared<const Tokenizer>(checkpoint, usable);
  plugins.mark_in_use(tokenizer->plugin());
  trim_heap();  // The parsed files lay below the plugin's tables, where `free` alone keeps them.
  // An outside plugin takes a model without being named in any setting, so the log has to say so.
  log::write(tokenizer->build_id().empty() ? log::Level::debug : log::Level::info,
             fmt::format("tokenizer {}, with {} tokens", tokenizer->plugin(), tokenizer->size()));
  return tokenizer;
}

}  // namespace reprise
