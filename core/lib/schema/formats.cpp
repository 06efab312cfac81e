#include "core/lib/schema/formats.hpp"

#include <fmt/format.h>

#include <map>
#include <string>
#include <vector>

#include "core/lib/base/strings.hpp"

namespace reprise::schema {
namespace {

using Formats = std::map<std::string, std::string, std::less<>>;

constexpr const char* kOctet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
constexpr const char* kHex = "[0-9a-fA-F]";

std::string one_of(const std::vector<std::string>& choices) {
  return "(" + join(choices, "|") + ")";
}

void add_times(Formats& formats) {
  // There is no year 0 in Python, and no leap second there or in JavaScript.
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  const std::string day = one_of({R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8]))",
                                  "(0[13-9]|1[0-2])-(29|30)", "(0[13578]|1[02])-31"});
  const std::string date = fmt::format(R"(({0}-{1}|(\d\d{2}|{2}00)-02-29))", year, day, by_four);
  const std::string time =
      fmt::format(R"({0}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{0}))", R"(([01]\d|2[0-3]):[0-5]\d)");
  formats["date"] = date;
  formats["time"] = time;
  formats["date-time"] = date + "T" + time;
  const auto some_of = [](char first, char second, std::string_view third) {
    return fmt::format(R"(({0}{1}({0}{2})?({0}{3})?|{0}{2}({0}{3})?|{0}{3}))", R"(\d{1,9})", first,
                       second, third);
  };
  formats["duration"] = fmt::format(R"(P(\d{{1,9}}W|{0}(T{1})?|T{1}))", some_of('Y', 'M', "D"),
                                    some_of('H', 'M', R"((\.\d{1,9})?S)"));
}

/// An IPv4 address and the length of its prefix, after which all bits are zero.
std::string ipv4_network() {
  std::vector<std::string> networks{R"(0\.0\.0\.0/0)"};
  for (int length = 1; length <= 32; ++length) {
    const int whole = (length - 1) / 8;
    std::vector<std::string> values;
    for (int value = 0; value < 256; value += 1 << (8 * (whole + 1) - length)) {
      values.push_back(std::to_string(value));
    }
    networks.push_back(fmt::format(R"(({}\.){{{}}}{}(\.0){{{}}}/{})", kOctet, whole,
                                   length % 8 == 0 ? kOctet : one_of(values), 3 - whole, length));
  }
  return one_of(networks);
}

void add_addresses(Formats& formats) {
  const std::string v4 = fmt::format(R"({0}(\.{0}){{3}})", kOctet);
  const std::string group = fmt::format("{}{{1,4}}", kHex);
  const auto groups = [&](int least, int most) {
    if (most == 0) return std::string();
    return fmt::format("({0}(:{0}){{{1},{2}}}){3}", group, std::max(least - 1, 0), most - 1,
                       least == 0 ? "?" : "");
  };
  std::vector<std::string> spellings{groups(8, 8), "::[fF]{4}:" + v4};
  // A network is written in whole groups, with a prefix that covers them.
  std::vector<std::string> networks{groups(8, 8) + "/128"};
  for (int before = 0; before < 8; ++before) {
    spellings.push_back(groups(before, before) + "::" + groups(0, 7 - before));
    std::vector<std::string> lengths;
    for (int length = 16 * before; length <= 128; ++length) {
      lengths.push_back(std::to_string(length));
    }
    networks.push_back(groups(before, before) + "::/" + one_of(lengths));
  }
  formats["ipv4"] = v4;
  formats["ipv6"] = one_of(spellings);
  formats["ipv4interface"] = formats["cidrv4"] = v4 + R"(/(3[0-2]|[12]?\d))";
  formats["ipv6interface"] = formats["cidrv6"] = formats["ipv6"] + R"(/(12[0-8]|1[01]\d|[1-9]?\d))";
  formats["ipv4network"] = ipv4_network();
  formats["ipv6network"] = one_of(networks);
  formats["ipvanyaddress"] = one_of({v4, formats["ipv6"]});
  for (const std::string kind : {"interface", "network"}) {
    formats["ipvany" + kind] = one_of({formats["ipv4" + kind], formats["ipv6" + kind]});
  }
}

void add_locators(Formats& formats) {
  const std::string label = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
  const std::string atom = "[A-Za-z0-9_+'-]+";
  formats["hostname"] = fmt::format(R"({0}(\.{0})*)", label);
  formats["email"] = fmt::format(R"({0}(\.{0})*@({1}\.)+[A-Za-z]{{2,63}})", atom, label);
  formats["name-email"] = fmt::format(R"(({0}|\w[\w ]* <{0}>))", formats["email"]);

  const std::string escape = fmt::format("%{}{{2}}", kHex);
  // What browsers, pydantic and zod take beyond the RFC counts too, since a mask on one letter of a
  // URL would lead to another page.
  const std::string letter = fmt::format(R"(([\w.~!$&'()*+,;=-]|{}))", escape);
  const std::string inner = fmt::format(R"(({}|[:@/\[\]]|[^\x00-\xA0]))", letter);
  const std::string tail = fmt::format(R"((\?({0}|\?)*)?(#({0}|\?)*)?)", inner);
  const std::string path = inner + "*";
  const char* port = R"(([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))";
  // A URL parser takes a name that ends in a number for an address.
  const std::string host =
      fmt::format(R"((([A-Za-z0-9][\w-]*\.)*([A-Za-z]|\d+[A-WYZa-wyz])[\w-]*|{}|\[{}\])(:{})?)",
                  formats["ipv4"], formats["ipv6"], port);
  const auto uri = [&](const std::string& hosts) {
    return fmt::format(R"(([A-Za-z][A-Za-z0-9+.-]*://(({0}|:)+@)?{1}(/{2})?|)"
                       R"((?!(https?|wss?|ftp):)[a-z][a-z0-9+.-]*:(///{2}|{0}{2}|(?=\?))){3})",
                       letter, hosts, path, tail);
  };
  formats["uri"] = formats["url"] = formats["iri"] = uri(host);
  formats["multi-host-uri"] = uri(fmt::format("{0}(,{0})*", host));
  formats["uri-reference"] = formats["iri-reference"] =
      fmt::format("({}|({}|@)*(/{})?{})", formats["uri"], letter, path, tail);
  formats["json-pointer"] = "(/([^~/]|~[01])*)*";
}

void add_codes(Formats& formats) {
  const auto uuid = [](const std::string& version, const char* variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", kHex, version,
                       variant);
  };
  formats["uuid"] = formats["guid"] = uuid(kHex, kHex);
  for (const std::string version : {"1", "3", "4", "5", "6", "7", "8"}) {
    formats["uuid" + version] = uuid(version, "[89abAB]");
  }
  formats["base64"] = formats["byte"] =
      fmt::format("({0}{{4}})*({0}{{2}}==|{0}{{3}}=)?", "[A-Za-z0-9+/]");
  formats["base64url"] = fmt::format("({0}{{4}})*({0}{{2}}(==)?|{0}{{3}}=?)?", R"([\w-])");
  formats["jwt"] = R"(eyJ[\w-]+\.[\w-]+\.[\w-]*)";
  formats["e164"] = R"(\+[1-9]\d{6,14})";
  formats["ulid"] = "[0-7][0-9A-HJKMNP-TV-Z]{25}";
  formats["fraction"] = R"(-?\d+(\.\d+|/[1-9]\d*)?)";
}

Formats all_formats() {
  Formats formats;
  add_times(formats);
  add_addresses(formats);
  add_locators(formats);
  add_codes(formats);
  for (auto& [name, pattern] : formats) pattern = fmt::format("^{}$", pattern);
  for (const char* name : {"binary", "password", "path", "file-path", "directory-path", "int32",
                           "int64", "float", "double"}) {
    formats[name];
  }
  return formats;
}

}  // namespace

std::optional<std::string_view> pattern_of_format(std::string_view format) {
  static const Formats formats = all_formats();
  const auto found = formats.find(format);
  return found != formats.end() ? std::optional<std::string_view>(found->second) : std::nullopt;
}

}  // namespace reprise::schema
