// The cpu backend, claiming to run on a device of a given size, which may run out of memory.
#include <algorithm>
#include <reprise/plugin.hpp>
#include <span>

#include "../over_cpu.hpp"

namespace {
namespace sdk = reprise::sdk;
using reprise::test::cpu_table;

constexpr reprise_option kMemory{sizeof kMemory, "memory", REPRISE_OPTION_SIZE, "24G",
                                 "What the device has available"};
constexpr reprise_option kUnified{sizeof kUnified, "unified", REPRISE_OPTION_BOOLEAN, "false",
                                  "Whether that is the host's memory too"};
constexpr reprise_option kDriver{sizeof kDriver, "driver", REPRISE_OPTION_SIZE, "0",
                                 "What its driver takes of the host's memory"};
constexpr reprise_option kStep{sizeof kStep, "step", REPRISE_OPTION_SIZE, "0",
                               "The tokens that it would like in a step; 0 is cpu's"};
constexpr reprise_option kGranted{sizeof kGranted, "granted", REPRISE_OPTION_SIZE, "1G",
                                  "The tokens beyond which the pool finds no memory to grow"};
constexpr reprise_option kCostly{sizeof kCostly, "costly", REPRISE_OPTION_SIZE, "1G",
                                 "A token for which no step finds memory"};

std::int64_t costly_token = -1;

reprise_status plan(const reprise_backend* backend, const reprise_host* host,
                    const reprise_graph* graph, const reprise_limits* limits,
                    reprise_footprint* footprint, reprise_error* error) {
  const reprise_status status = cpu_table->plan(backend, host, graph, limits, footprint, error);
  if (const auto tokens = sdk::Host(host).integer_option("step")) footprint->step_tokens = tokens;
  return status;
}

reprise_status load(const reprise_backend* backend, const reprise_host* host,
                    const reprise_graph* graph, const reprise_limits* limits, reprise_model** model,
                    reprise_error* error) {
  const sdk::Host options(host);
  costly_token = options.integer_option("costly");
  reprise_limits granted = *limits;
  granted.pool_tokens =
      std::min<std::uint64_t>(limits->pool_tokens, options.integer_option("granted"));
  return cpu_table->load(backend, host, graph, &granted, model, error);
}

reprise_status step(reprise_model* model, const reprise_feed* const* feeds, std::size_t count,
                    reprise_error* error) {
  for (const reprise_feed* feed : std::span(feeds, count)) {
    if (std::count(feed->tokens, feed->tokens + feed->token_count, costly_token) == 0) continue;
    sdk::copy_text("there is no memory for the step", error->message);
    return REPRISE_FULL;
  }
  return cpu_table->step(model, feeds, count, error);
}

reprise_status describe_device(const reprise_backend* /*backend*/, const reprise_host* host,
                               reprise_device* device, reprise_error* error) {
  return sdk::guarded(error, [&] {
    const sdk::Host options(host);
    device->available_bytes = options.integer_option("memory");
    device->total_bytes = device->available_bytes / 3 * 4;
    device->host_bytes = options.integer_option("driver");
    device->unified = options.option("unified") == "true" ? 1 : 0;
  });
}

void change(reprise_backend& table) {
  table.device = describe_device;
  table.plan = plan;
  table.load = load;
  table.step = step;
}

}  // namespace

extern "C" const reprise_plugin* reprise_plugin_entry(void) {
  return reprise::test::over_cpu(
      "card", {&kMemory, &kUnified, &kDriver, &kStep, &kGranted, &kCostly}, change);
}
