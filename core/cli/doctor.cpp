#include "core/cli/doctor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>

#include "core/cli/doctor_findings.hpp"
#include "core/engine/partition.hpp"
#include "core/lib/base/error.hpp"
#include "core/lib/base/log.hpp"
#include "core/lib/base/strings.hpp"

namespace reprise {
namespace {

const char* status_name(Finding::Status status) {
  constexpr std::array kNames = {"ok", "warning", "failure"};
  return kNames.at(static_cast<std::size_t>(status));
}

/// The default owner's. The trial would go into another's cache, and the report show its misses.
std::string own_key(const ServerSettings& settings) {
  const auto found = settings.keys.find(std::string(kDefaultOwner));
  return found != settings.keys.end() ? found->second : settings.api_key;
}

void examine(const Overrides& overrides, const DoctorOptions& options, Findings& findings,
             Json& memory) {
  const char* check = "settings";
  try {
    Runtime runtime = start_runtime(overrides);
    if (options.url.empty()) {
      findings.ok(check, fmt::format("all {} are valid", runtime.effective.size()));
      return examine_machine(runtime, findings, memory);
    }
    check = "server";
    examine_server(options.url,
                   options.api_key.empty() ? own_key(runtime.settings.server) : options.api_key,
                   findings, memory);
  } catch (const Error& error) {
    findings.fail(check, error.what());
  }
}

/// What the start would warn of, unless a check has said the same.
void add_warnings(const std::vector<std::string>& warnings, Findings& findings) {
  for (const std::string& warning : warnings) {
    const auto says_it = [&](const Finding& it) {
      return !it.fix.empty() && warning.find(it.fix) != std::string::npos;
    };
    if (std::ranges::none_of(findings.all(), [&](const Finding& it) {
          return it.check != "start" && says_it(it);
        })) {
      findings.warn("start", warning);
    }
  }
}

void print_findings(const Findings& findings) {
  for (const Finding& it : findings.all()) {
    fmt::print("{:<8} {}: {}\n", status_name(it.status), it.check, printable(it.message));
    if (!it.fix.empty()) fmt::print("{:<8} fix: {}\n", "", printable(it.fix));
  }
}

Json findings_json(const Findings& findings) {
  Json list = Json::array();
  for (const Finding& it : findings.all()) {
    list.push_back({{"status", status_name(it.status)},
                    {"check", it.check},
                    {"message", it.message},
                    {"fix", it.fix.empty() ? Json() : Json(it.fix)}});
  }
  return list;
}

}  // namespace

void Findings::add(Finding::Status status, std::string check, const std::string& text) {
  const std::size_t mark = text.rfind("; ");
  all_.push_back({status, std::move(check), text.substr(0, mark),
                  mark == text.npos ? "correct that, or choose another setting or model"
                                    : text.substr(mark + 2)});
}

int doctor(const Overrides& overrides, const DoctorOptions& options) {
  Findings findings;
  Json memory;
  {
    const log::Capture capture;
    examine(overrides, options, findings, memory);
    if (options.url.empty()) add_warnings(capture.warnings(), findings);
  }
  const auto failures =
      std::ranges::count(findings.all(), Finding::Status::failure, &Finding::status);
  if (options.json) {
    const Json report = {
        {"ok", failures == 0}, {"findings", findings_json(findings)}, {"memory", memory}};
    fmt::print("{}\n", dump_json(report, 2));
  } else {
    print_findings(findings);
    fmt::print("\n{}\n", failures == 0 ? "No check failed." : fmt::format("{} failed.", failures));
  }
  return failures == 0 ? 0 : 1;
}

}  // namespace reprise
