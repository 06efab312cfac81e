// `reprise doctor` without --url.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "core/chat/embed/load_embedder.hpp"
#include "core/chat/roster/open_roster.hpp"
#include "core/chat/service/cache_advice.hpp"
#include "core/chat/service/load.hpp"
#include "core/chat/service/model_files.hpp"
#include "core/chat/service/plan_log.hpp"
#include "core/cli/doctor_findings.hpp"
#include "core/engine/model/load_model.hpp"
#include "core/engine/store/open.hpp"
#include "core/lib/base/strings.hpp"
#include "core/server/guards.hpp"
#include "core/server/health.hpp"

namespace reprise {
namespace {

constexpr std::size_t kTrialBytes = 1 << 20;

std::string describe_device(const PluginHandle<reprise_backend>& backend) {
  const std::optional<Device> device = memory_of(backend).device;
  if (!device) return "in the host's memory";
  return fmt::format("with {} of {}", format_size(device->limit),
                     device->shares_host ? "the host's memory" : "its own memory");
}

/// A plugin that cannot run is no fault unless it is chosen, and then the plan fails.
void check_plugins(Runtime& runtime, Findings& findings) {
  std::vector<std::string> usable;
  for (LoadedPlugin* plugin : runtime.plugins.all()) {
    const LoadedPlugin::Verdict& verdict = plugin->verdict();
    const auto* backend =
        static_cast<const reprise_backend*>(plugin->table(REPRISE_BACKEND_INTERFACE));
    if (!verdict.usable) {
      findings.ok("plugins", fmt::format("{} cannot run here: {}", plugin->name(), verdict.detail));
      continue;
    }
    usable.push_back(plugin->name());
    if (backend == nullptr) continue;
    try {
      findings.ok("devices",
                  fmt::format("{} ({}), {}", plugin->name(), verdict.detail,
                              describe_device({plugin->name(), backend, plugin->host()})));
    } catch (const Error& error) {
      findings.warn("devices", error.what());
    }
  }
  findings.ok("plugins", "usable: " + join(usable));
}

void check_exposure(const ServerSettings& settings, Findings& findings) {
  try {
    const http::Address address = http::resolve(settings.host);
    const Guards guards(settings);
    guards.check_exposure(address);
    findings.ok("address",
                fmt::format("{}, {} a key", address.ip, guards.has_keys() ? "with" : "without"));
  } catch (const Error& error) {
    findings.fail("address", error.what());
  }
}

void check_plan(const ServiceMemory& memory, Findings& findings) {
  const MemoryNeeds& needs = memory.needs;
  const MemoryPlan& plan = memory.plan;
  for (const Account& account : memory.ledger->accounts()) {
    // The start warns of one that is over.
    if (!account.is_over()) findings.ok("memory", account.describe());
  }
  findings.ok("context", describe_context(needs, plan));
  const std::string conversation =
      fmt::format("a conversation of the full {} tokens ({})", plan.context,
                  format_size(least_conversation_bytes(needs, plan)));
  if (const std::optional<std::string> ways = ways_to_keep(needs, plan, memory.tiers)) {
    findings.fail("conversation", fmt::format("{} could not be kept anywhere, so each of its turns "
                                              "would be read again; {}",
                                              conversation, *ways));
  } else {
    findings.ok("conversation", conversation + " can be kept");
  }
}

/// Past the store, which would evict a blob of the user's to make room.
void write_and_read(Tier& tier) {
  std::random_device seed;
  std::independent_bits_engine<std::mt19937, 8, unsigned> random(seed());
  std::vector<std::byte> bytes(kTrialBytes);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  const Key key = KeyBuilder("trial").number(seed()).bytes(bytes).finish();
  tier.put(key, {}, bytes, seconds_since_1970());
  std::optional<Tier::Prefix> read;
  try {
    read = tier.get(key, bytes.size());
  } catch (const Error&) {
    tier.remove(key);
    throw;
  }
  tier.remove(key);
  if (!read) throw Error("what was written was not there");
  if (!std::ranges::equal(read->bytes.bytes(), bytes))
    throw Error("what was written came back changed");
}

void check_tier(Runtime& runtime, TierStatus& status, Findings& findings) {
  const std::string tier =
      fmt::format("{} ({}, up to {})", status.name, status.place, format_size(status.capacity));
  try {
    write_and_read(*inspect_tier(runtime.plugins, status.name));
    findings.ok("tiers",
                fmt::format("{}: wrote {} and read it back", tier, format_size(kTrialBytes)));
  } catch (const Error& error) {
    status.last_failure = error.what();
    const std::string& fault = status.last_failure;
    findings.fail("tiers", fmt::format("{}: {}{}", tier, fault,
                                       fault.find("; ") != fault.npos
                                           ? ""
                                           : "; repair it, or take it out of use.tiers"));
  }
}

/// Throws Error for a template that refuses or loses a plain conversation.
void check_turns(const ChatTemplate& chat_template, HistoryRender render, Findings& findings) {
  Conversation talk{{{Role::user, "First question"}}};
  talk.add_generation_prompt = false;
  talk.messages.push_back({Role::assistant, "First answer"});
  const std::string before = chat_template.render(talk).prompt.text;
  talk.messages.push_back({Role::user, "Second question"});
  talk.add_generation_prompt = true;
  const std::string after = chat_template.render(talk).prompt.text;
  for (const Message& message : talk.messages) {
    if (after.find(message.content) != after.npos) continue;
    throw Error(fmt::format("it leaves out a message of the {}; set model.template to another",
                            role_name(message.role)));
  }
  if (after.starts_with(before)) return findings.ok("template", "it renders, and only appends");
  if (render == HistoryRender::append) {
    return findings.ok("template",
                       "it rewrites earlier turns, which history.render keeps as they were");
  }
  findings.warn(
      "template",
      "it rewrites earlier turns, which are then read again; set history.render to \"append\"");
}

void check_template(const ChatTemplates& templates, HistoryRender render, Findings& findings) {
  if (!templates.plain) {
    return findings.fail("template",
                         "the model has no chat template; set model.template to chat with it");
  }
  try {
    check_turns(*templates.plain, render, findings);
    const ChatTemplate& for_tools = templates.with_tools ? *templates.with_tools : *templates.plain;
    const RenderedPrompt rendered = for_tools.render(
        {{{Role::user, "A question"}},
         {R"({"type": "function", "function": {"name": "trial_tool", "description": "Tries",)"
          R"( "parameters": {"type": "object", "properties": {}, "required": []}}})"}});
    if (rendered.prompt.text.find("trial_tool") == std::string::npos) {
      throw Error("it leaves out the tools; set model.template to another");
    }
    for (const std::string& warning : rendered.warnings) {
      findings.warn("template",
                    warning + "; for agents, use a model or a model.template that knows tools");
    }
  } catch (const Error& error) {
    const std::string fault = error.what();
    findings.fail("template", fault.find("; ") != fault.npos
                                  ? fault
                                  : fault + "; set model.template to another");
  }
}

void check_model(Runtime& runtime, Findings& findings, Json& memory) {
  const LocatedModel located = locate_served_model(runtime);
  if (gives_embeddings(runtime, open_checkpoint(located.path))) {
    const EmbedderPlan plan = plan_embedder(runtime, located);
    findings.ok("model", fmt::format("{} gives embeddings, for texts of up to {} tokens",
                                     located.name, plan.model.context));
    for (const Account& account : plan.accounts) findings.ok("memory", account.describe());
    return;
  }
  ServicePlan service = plan_service(runtime);
  findings.ok("model", service.name);
  if (memory.is_null()) memory = memory_json(service.memory);
  for (TierStatus& tier : service.memory.tiers) check_tier(runtime, tier, findings);
  check_plan(service.memory, findings);
  check_template(service.templates, runtime.settings.history_render, findings);
}

/// Each is examined as if it were loaded alone, with the context that it has beside the others.
void check_models(Runtime& runtime, Findings& findings, Json& memory) {
  const std::vector<Roster::Status> models = plan_roster(runtime);
  for (std::size_t index = 0; index < models.size(); ++index) {
    const Roster::Status& model = models[index];
    const ModelInfo& info = model.card.info;
    if (model.state == Roster::State::failed) {
      findings.fail("model", fmt::format("{}: {}", info.name, model.error));
      continue;
    }
    findings.ok("models", fmt::format("{} needs {} for {} tokens of context", info.name,
                                      format_size(model.bytes), info.context));
    Runtime own = runtime.only(runtime.models[index]);
    own.settings.model.context = info.context;
    check_model(own, findings, memory);
  }
}

}  // namespace

void examine_machine(Runtime& runtime, Findings& findings, Json& memory) {
  check_plugins(runtime, findings);
  check_exposure(runtime.settings.server, findings);
  try {
    (models_come_and_go(runtime) ? check_models : check_model)(runtime, findings, memory);
  } catch (const Error& error) {
    findings.fail("model", with_origins(error.what(), runtime.effective));
  }
}

}  // namespace reprise
