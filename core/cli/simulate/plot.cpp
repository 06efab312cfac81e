#include "core/cli/simulate/plot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/lib/base/strings.hpp"

namespace reprise::simulate {
namespace {

constexpr double kLeft = 64, kRight = 600, kTop = 24, kBottom = 340;
constexpr std::array kColours = {"#2b7bba", "#e08a1e", "#2e9467", "#b8508a", "#6b5bb5"};

double height_of(double rate) { return kBottom - rate * (kBottom - kTop); }

/// Its texts are numbers and plugins' names, which hold no markup.
std::string label(double x, double y, const char* anchor, const std::string& text,
                  const char* colour = "#333") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>)"
                     "\n",
                     x, y, anchor, colour, text);
}

std::string level(double rate, const char* style) {
  return fmt::format(R"(<path d="M{} {:.1f}H{}" {}/>)"
                     "\n",
                     kLeft, height_of(rate), kRight, style);
}

}  // namespace

std::string plot(std::span<const Result> results, const Result& bound) {
  const double least = std::log2(std::ranges::min(results, {}, &Result::capacity).capacity);
  const double most = std::log2(std::ranges::max(results, {}, &Result::capacity).capacity);
  const auto x_of = [&](const Result& it) {
    const double share = most > least ? (std::log2(it.capacity) - least) / (most - least) : 0.5;
    return kLeft + 20 + share * (kRight - kLeft - 40);
  };
  std::string svg =
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 390" font-family="sans-serif" font-size="12">)"
      "\n<title>Hit rate against capacity</title>\n"
      R"(<rect width="720" height="390" fill="#fff"/>)"
      "\n";
  for (int percent = 0; percent <= 100; percent += 20) {
    svg += level(percent / 100.0, R"(stroke="#ddd")");
    svg += label(kLeft - 8, height_of(percent / 100.0) + 4, "end", fmt::format("{}%", percent));
  }
  svg += level(bound.hit_rate(), R"(stroke="#333" stroke-dasharray="5 4")");
  svg += label(kRight + 8, height_of(bound.hit_rate()) + 4, "start", bound.policy);
  svg += label(kLeft, kTop - 10, "start", "Prompt tokens reused");
  svg += label((kLeft + kRight) / 2, kBottom + 40, "middle", "Capacity");
  for (std::size_t line = 0; !results.empty(); ++line) {
    const std::string& policy = results[0].policy;
    const char* colour = kColours[line % kColours.size()];
    std::string points;
    for (; !results.empty() && results[0].policy == policy; results = results.subspan(1)) {
      const double x = x_of(results[0]);
      const double y = height_of(results[0].hit_rate());
      points += fmt::format("{:.1f},{:.1f} ", x, y);
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"/>)"
                         "\n",
                         x, y, colour);
      if (line == 0) svg += label(x, kBottom + 18, "middle", format_size(results[0].capacity));
    }
    svg += fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>)"
                       "\n",
                       points, colour);
    svg += label(kRight + 8, kBottom - 18.0 * static_cast<double>(line), "start", policy, colour);
  }
  return svg + "</svg>\n";
}

}  // namespace reprise::simulate
