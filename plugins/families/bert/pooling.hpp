// How a model's files say that its rows become one embedding: sentence-transformers' modules in a
// folder, and pooling_type in a GGUF file.
#pragma once

#include <algorithm>
#include <reprise/checkpoint.hpp>
#include <reprise/graph.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::families {

class Pooling {
 public:
  /// The option that `unstated` comes from.
  static constexpr const char* kOption = "pooling";

  /// `unstated` is "mean" or "cls" for a model whose files do not say, or "auto" to refuse that.
  /// Throws Failure for a step that cannot be run, since leaving it out gives other vectors.
  Pooling(const sdk::Checkpoint& checkpoint, const std::string& unstated)
      : checkpoint_(checkpoint) {
    if (checkpoint.is_gguf()) {
      read_pooling_type();
    } else if (checkpoint.find_text(module(0, "type"))) {
      read_modules();
      refuse_library_settings();
    }
    if (modes_.empty() && !add_mode(unstated)) {
      throw sdk::Failure(
          std::string("it does not say how its tokens are pooled, as it has no ") +
          (checkpoint.is_gguf() ? "pooling_type" : "modules.json with a Pooling module") +
          "; get the whole model (`reprise pull`), or set plugin.bert.pooling to mean or cls");
    }
  }

  void describe(sdk::Graph& graph) const {
    graph.attributes[REPRISE_GRAPH_POOLING] = modes_;
    graph.attributes[REPRISE_GRAPH_NORMALIZE] = {normalizes_ ? 1.0 : 0.0};
  }

 private:
  struct Mode {
    std::string_view name;
    const char* flag;  ///< By which older files choose it.
    int value;
  };
  /// In the order in which several flags' rows are joined.
  static constexpr Mode kModes[] = {
      {"cls", "pooling_mode_cls_token", REPRISE_POOL_FIRST},
      {"max", "pooling_mode_max_tokens", REPRISE_POOL_MAX},
      {"mean", "pooling_mode_mean_tokens", REPRISE_POOL_MEAN},
      {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", REPRISE_POOL_ROOT_MEAN},
      {"weightedmean", "pooling_mode_weightedmean_tokens", REPRISE_POOL_WEIGHTED_MEAN},
      {"lasttoken", "pooling_mode_lasttoken", REPRISE_POOL_LAST}};

  static sdk::Name module(std::size_t index, const std::string& key) {
    return {"", "modules." + std::to_string(index) + "." + key};
  }

  bool add_mode(std::string_view name) {
    const Mode* mode = std::ranges::find(kModes, name, &Mode::name);
    if (mode != std::end(kModes)) modes_.push_back(mode->value);
    return mode != std::end(kModes);
  }

  /// The format has no word on the length, and llama.cpp's server gives every vector one of 1.
  void read_pooling_type() {
    const sdk::Name key{"pooling_type", ""};
    const double type = checkpoint_.find_number(key).value_or(0);
    if (type == 1) add_mode("mean");
    if (type == 2) add_mode("cls");
    if (type == 3) add_mode("lasttoken");
    if (type != 0 && modes_.empty())
      checkpoint_.unsupported(key, type == 4 ? "4 (a reranker)" : std::to_string(type));
    normalizes_ = true;
  }

  void read_modules() {
    for (std::size_t index = 0; const auto type = checkpoint_.find_text(module(index, "type"));
         ++index) {
      // The library's classes keep their names when it moves them among its packages.
      const auto is = [&](const std::string& name) {
        return type->starts_with("sentence_transformers.") && type->ends_with("." + name);
      };
      if (index == 0 && is("Transformer")) continue;
      if (index == 1 && is("Pooling")) {
        read_modes(index);
      } else if (index > 1 && is("Normalize")) {
        require_text(module(index, "config.module_input_name"), "sentence_embedding");
        require_text(module(index, "config.module_output_name"), "sentence_embedding");
        normalizes_ = true;
      } else {
        throw sdk::Failure("its modules.json has the module " + *type +
                               ", which is not supported there; use a model with only Transformer, "
                               "Pooling and Normalize, in that order",
                           REPRISE_UNSUPPORTED);
      }
    }
  }

  void read_modes(std::size_t index) {
    const sdk::Name key = module(index, "config.pooling_mode");
    for (std::size_t item = 0; const auto name = checkpoint_.find_text(key, item); ++item) {
      if (!add_mode(*name)) checkpoint_.unsupported(key, *name);
    }
    if (!modes_.empty()) return;
    const auto number = [&](const std::string& name) {
      return checkpoint_.find_number(module(index, "config." + name));
    };
    if (!number("word_embedding_dimension") && !number("embedding_dimension")) {
      throw sdk::Failure("it lacks the settings of its Pooling module, " +
                         checkpoint_.find_text(module(index, "path")).value_or(".") +
                         "/config.json; get the whole model (`reprise pull`)");
    }
    for (const Mode& mode : kModes) {
      if (number(mode.flag).value_or(0) != 0) add_mode(mode.name);
    }
    if (modes_.empty()) add_mode("mean");
  }

  /// max_seq_length is not among these: it is where the library cuts a text, and changes no vector
  /// of a text that is whole. The tokenizer reads do_lower_case.
  void refuse_library_settings() const {
    const auto key = [](const std::string& name) {
      return sdk::Name{"", "sentence_transformers." + name};
    };
    require_text(key("model_type"), "SentenceTransformer");
    require_text(key("transformer_task"), "feature-extraction");
    require_text(key("module_output_name"), "token_embeddings");
    const auto prompt = checkpoint_.find_text(key("default_prompt_name"));
    if (prompt && !checkpoint_.find_text(key("prompts." + *prompt)).value_or("").empty())
      checkpoint_.unsupported(key("default_prompt_name"), *prompt);
    if (checkpoint_.find_number(key("truncate_dim")))
      checkpoint_.unsupported(key("truncate_dim"),
                              std::to_string(checkpoint_.count(key("truncate_dim"))));
  }

  void require_text(const sdk::Name& key, const std::string& usual) const {
    const std::string text = checkpoint_.find_text(key).value_or(usual);
    if (text != usual) checkpoint_.unsupported(key, text);
  }

  sdk::Checkpoint checkpoint_;
  std::vector<double> modes_;
  bool normalizes_ = false;
};

}  // namespace reprise::families
