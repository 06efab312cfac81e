#include "../follower.hpp"

namespace {
using namespace reprise::sdk;
using namespace reprise::drafters;

class SmallModel : public Drafter {
  Manifest manifest() const override {
    std::vector<Option> options = DepthOptions::declare("8", "0.3");
    options.push_back(
        {"source", REPRISE_OPTION_STRING, "", "A GGUF file, a Hugging Face folder or a hub id"});
    options.push_back(
        {"backend", REPRISE_OPTION_STRING, "", "Where it runs; by default, with the served model"});
    return {"model", REPRISE_VERSION,
            "A drafter that runs a smaller model with the same vocabulary", options};
  }

  std::unique_ptr<Drafting> open(Host host) const override {
    const std::string source = host.option("source");
    if (source.empty()) throw Failure("it has no model; set plugin.model.source");
    HostModel model(host, {.source = source, .backend = host.option("backend")});
    if (!model.has_served_vocabulary()) {
      throw Failure(std::string(model.facts().name) +
                    " has another vocabulary than the served model; set plugin.model.source to a "
                    "smaller model of the same series");
    }
    return std::make_unique<Follower>(std::move(model), DepthOptions(host), nullptr);
  }
};

}  // namespace

REPRISE_PLUGIN(SmallModel)
