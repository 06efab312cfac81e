#include "core/engine/config/config.hpp"

#include <set>

#include "core/engine/config/key_names.hpp"
#include "core/engine/config/reader.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace reprise {
namespace {
namespace fs = std::filesystem;
using test::ScratchFolder;
using Texts = std::vector<std::string>;

Config with_set(const std::string& assignment) {
  return load_config({.assignments = {assignment}}, {});
}

Config with_profile(std::string_view text) {
  const ScratchFolder folder;
  return load_config({.profile = folder.write("p.toml", text)}, {});
}

TEST_CASE("sizes are powers of 1024 in every usual spelling") {
  for (const char* text : {"8G", "8GB", "8 GiB", "8gb", "8Gi", "8192M", "8.0 g", "8589934592"}) {
    CAPTURE(text);
    CHECK(with_set(std::string("memory.limit=") + text).settings.memory_limit == 8ULL << 30);
  }
  CHECK(parse_size("1.5G") == 3ULL << 29);
  CHECK(parse_size("2 TB") == 2ULL << 40);
  CHECK(parse_size("12 B") == 12U);
  for (const char* text :
       {"", "G", ".", "-1G", "1,5G", "1.2.3G", "8 GG", "8Gbit", "1e3", "0.7", "9999999T"}) {
    CAPTURE(text);
    CHECK(!parse_size(text));
  }
}

TEST_CASE("durations take a unit, or are seconds") {
  for (const char* text : {"90s", "90", "90.0", "1.5m", "1.5 MIN", "90000ms", "0.025h"}) {
    CAPTURE(text);
    CHECK(with_set(std::string("cache.persist_every=") + text).settings.cache.persist_every ==
          std::chrono::seconds(90));
  }
  CHECK(with_profile("cache.persist_every = 0").settings.cache.persist_every.count() == 0);
  for (const char* text : {"", "s", "-1s", "1 sec", "1m30s", "1e3", "9000h", "367d", "never"}) {
    CAPTURE(text);
    CHECK(!parse_duration(text));
  }
}

TEST_CASE("the cache's settings can be automatic, off or explicit") {
  const Settings defaults = load_config({}, {}).settings;
  CHECK((!defaults.memory_live && !defaults.memory_cache && defaults.kv.empty()));
  CHECK(defaults.tiers == Texts{"disk"});
  CHECK(defaults.history_render == HistoryRender::append);
  CHECK(with_set("history.render=template").settings.history_render == HistoryRender::as_template);
  CHECK(with_set("memory.cache=0").settings.memory_cache == 0U);
  CHECK(with_set("memory.live=2G").settings.memory_live == 2ULL << 30);
  CHECK(with_set("use.kv=q4").settings.kv == "q4");
  CHECK(with_set("use.tiers=['ram', 'disk']").settings.tiers == Texts{"ram", "disk"});
  CHECK(with_set("use.tiers=[]").settings.tiers.empty());
  CHECK(with_set("use.tiers=off").settings.tiers.empty());
}

TEST_CASE("a share of memory is of the lowest limit on the cgroup or above it") {
  CHECK(with_set("memory.limit=50%").settings.memory_limit == usable_memory() / 2);
  const ScratchFolder mount;
  CHECK(!cgroup_memory_limit("0::/a/b\n", mount.path()));
  mount.write("a/b/memory.max", "max\n");
  CHECK(!cgroup_memory_limit("0::/a/b\n", mount.path()));
  mount.write("a/memory.max", "3000\n");
  mount.write("memory.max", "5000\n");
  CHECK(cgroup_memory_limit("0::/a/b\n", mount.path()) == 3000U);
  CHECK(cgroup_memory_limit("0::/not/mounted\n", mount.path()) == 5000U);
  mount.write("memory/job/memory.limit_in_bytes", "2000\n");
  CHECK(cgroup_memory_limit("5:cpu:/x\n4:memory:/job\n", mount.path()) == 2000U);
}

TEST_CASE("each source beats the ones before it, and is named as the origin") {
  const ScratchFolder folder;
  folder.write("sub/base.toml", "extends = 'default'\n[server]\nport = 1\nslots = 7\n");
  const std::string top = folder.write("top.toml", "extends = 'sub/base.toml'\nserver.port = 2\n");
  Overrides overrides;
  Variables variables;
  const auto expect = [&](int port, const std::string& origin) {
    const Config config = load_config(overrides, variables);
    CHECK(config.settings.server.port == port);
    CHECK_THAT(config.origin("server.port"), ContainsSubstring(origin));
    CHECK(config.settings.server.slots == (port == 8080 ? 4U : 7U));
  };
  expect(8080, "default.toml:");
  variables["REPRISE_PROFILE"] = folder.path() / "sub/base.toml";
  expect(1, "base.toml:3");
  overrides.profile = top;
  expect(2, "top.toml:2");
  variables["REPRISE_SERVER_PORT"] = "3";
  expect(3, "REPRISE_SERVER_PORT");
  overrides.assignments = {"server.port=9", "server.port = 4"};
  expect(4, "--set");
  overrides.flags = {{"server.port", std::int64_t{5}, "--port"}};
  expect(5, "--port");
}

TEST_CASE("every key has a variable of its own, and what is shown can be set again") {
  std::set<std::string> names;
  for (const Setting& setting : load_config({}, {}).effective) {
    const std::string name = variable_name(setting.key);
    CHECK(names.insert(name).second);
    CHECK(load_config({}, {{name, setting.shown}}).origin(setting.key) == name);
  }
  CHECK_NOTHROW(load_config({}, {{"REPRISE_TEST_ANYTHING", "1"}, {"OTHER", "1"}}));
}

TEST_CASE("--set takes TOML or a bare string") {
  for (const std::string key : {"12345", "true", "1e5", "a=b", "1979-05-27", "[x"}) {
    CHECK(with_set("server.api_key=" + key).settings.server.api_key == key);
  }
  CHECK(with_set("server.api_key='quoted'").settings.server.api_key == "quoted");
  CHECK(with_set("server.host=::1").settings.server.host == "::1");
  CHECK(with_set("server.allowed_hosts=a").settings.server.allowed_hosts == Texts{"a"});
  CHECK(with_set("server.allowed_hosts=['a', 'b']").settings.server.allowed_hosts ==
        Texts{"a", "b"});
  CHECK(with_set("model.context=4096").settings.model.context == 4096U);
  CHECK(!with_set("model.context=auto").settings.model.context);
  CHECK(with_set("model.weights=as-stored").settings.model.weights == WeightFormat::as_stored);
  CHECK(with_set("model.weights=q4").settings.model.weights == WeightFormat::q4);
  CHECK(with_set("log.level=warning").settings.log_level == log::Level::warning);
}

TEST_CASE("a BOM and CRLF change nothing") {
  const Config config = with_profile("\xEF\xBB\xBF[server]\r\n# note\r\nport = 81\r\n");
  CHECK(config.settings.server.port == 81);
  CHECK_THAT(config.origin("server.port"), ContainsSubstring("p.toml:3"));
}

TEST_CASE("paths start from the profile that holds them, and hub ids stay") {
  const ScratchFolder folder;
  const fs::path base = fs::canonical(folder.path()) / "sub";
  folder.write("sub/chat.jinja", "");
  folder.write("sub/models/mine/config.json", "");
  folder.write(
      "sub/base.toml",
      "plugins.path = 'models'\n[model]\ntemplate = './chat.jinja'\n"
      "source = ['models/mine', 'models/absent.gguf', 'org/name', 'org/name:Q8_0', '~/m']");
  const Settings settings =
      load_config({.profile = folder.write("top.toml", "extends = 'sub/base.toml'")}, {}).settings;
  CHECK(settings.model.chat_template == base / "chat.jinja");
  CHECK(settings.plugin_path == std::vector{base / "models"});
  CHECK(settings.model.source == Texts{base / "models/mine", base / "models/absent.gguf",
                                       "org/name", "org/name:Q8_0",
                                       environment_variable("HOME") + "/m"});
}

TEST_CASE("a fault in a profile names its line and the way out") {
  const std::pair<const char*, const char*> faults[] = {
      {"[server]\nprot = 1", ":2: unknown key \"server.prot\"; the nearest is server.port"},
      {"port = 1", ":1: unknown key \"port\"; the nearest is server.port"},
      {"[plugin]\npath = []", ":2: unknown key \"plugin.path\"; the nearest is plugins.path"},
      {"[server]\nextends = 'default'", "above the first [table]"},
      {"server.port = '80'", ":1: server.port must be an integer from 0 to 65535 (without quotes)"},
      {"server.port = 65536", "from 0 to 65535, not 65536"},
      {"server.slots = 0", "server.slots must be an integer from 1"},
      {"server.slots = 2.0", "not 2.0"},
      {"server.slots = -2e3", "not -2000.0"},
      {"server.slots = 1e30", "not 1e+30"},
      {"server.host = ''", "server.host must be a name"},
      {"server.allow_unauthenticated = 'yes'", "true or false"},
      {"server.allowed_hosts = ['a', 1]", "a list of strings"},
      {"server.allowed_hosts = ['http://box']", "names such as"},
      {"server.allowed_hosts = ['*.example']", "names such as"},
      {"server.allowed_origins = ['localhost:3000']", "origins such as"},
      {"server.allowed_origins = ['http://localhost:3000/app']", "origins such as"},
      {"server.heartbeat = '1ms'", "at least"},
      {"model.weights = 'q5'", R"(one of ["as-stored", "q8", "q4", "auto"], not "q5")"},
      {"model.context = '8k'", "\"auto\" or an integer"},
      {"model.context = '4096'", "(without quotes)"},
      {"model.source = []", "at least one"},
      {"model.template = 'absent'", "absent, which is not a file"},
      {"plugins.path = ['absent']", "absent, which is not a folder"},
      {"plugins.path = ['']", "without empty strings"},
      {"memory.limit = '8 gigs'", "a size such as"},
      {"memory.limit = 0.7", "a size such as"},
      {"memory.cache = 'lots'", "\"auto\" or a size"},
      {"memory.live = -1", "a size such as"},
      {"cache.persist_every = true", "a duration such as"},
      {"cache.write_budget = 0", "above zero"},
      {"history.render = 'keep'", R"(one of ["append", "template"])"},
      {"use.tiers = ['disk', 'disk']", "different names"},
      {"memory.limit = 0", "above zero"},
      {"memory.limit = '101%'", "up to 100%"},
      {"\n\nmemory.limit = 8GB", ":3: not valid TOML"},
      {"extends = 'fast'", ":1: no profile is named \"fast\"; use cuda, default, "},
      {"extends = ['default']", "one profile's name"},
      {"extends = 'absent.toml'", ":1: cannot open the profile"},
      {"extends = './p.toml'", "cycle"},
  };
  for (const auto& fault : faults) {
    CHECK_THROWS_WITH(with_profile(fault.first),
                      ContainsSubstring("p.toml:") && ContainsSubstring(fault.second));
  }
  CHECK_THROWS_WITH(with_profile(std::string(1 << 20, '#')), ContainsSubstring("over the limit"));
  std::string deep = "[a";
  for (int i = 0; i < 5000; ++i) deep += ".a";
  CHECK_THROWS_WITH(with_profile(deep + "]"), ContainsSubstring("p.toml:1"));
}

TEST_CASE("faults elsewhere stop the start too") {
  CHECK_THROWS_WITH(load_config({}, {{"REPRISE_PORT", "1"}}),
                    ContainsSubstring("the nearest is REPRISE_SERVER_PORT"));
  CHECK_THROWS_WITH(load_config({.assignments = {"server.port=1"}}, {{"REPRISE_SERVER_PORT", "x"}}),
                    ContainsSubstring("REPRISE_SERVER_PORT: server.port must be"));
  CHECK_THROWS_WITH(with_set("server.port"), ContainsSubstring("KEY=VALUE"));
  CHECK_THROWS_WITH(with_set("server.port=1\nother=2"), ContainsSubstring("an integer"));
  CHECK_THROWS_WITH(with_set("model.source=[a, b]"), ContainsSubstring("quoted for the shell"));
}

TEST_CASE("cache.max_age is off, or a duration with its unit") {
  CHECK(!load_config({}, {}).settings.cache.max_age);
  for (const char* text : {"30d", "30 D", "720h"}) {
    CHECK(with_set(std::string("cache.max_age=") + text).settings.cache.max_age ==
          std::chrono::days(30));
  }
  for (const char* text : {"30", "'30'", "0s", "", "never", "400d"}) {
    CHECK_THROWS_WITH(with_set(std::string("cache.max_age=") + text), ContainsSubstring("30d"));
  }
}

TEST_CASE("owners' keys come from every source, and a later one replaces an earlier one") {
  const ScratchFolder folder;
  const Overrides overrides{
      folder.write("p.toml", "[server.keys]\nbuild-farm = 'a'\n'b@c.d' = 'b'\ne = 'c'\n"),
      {"server.keys.e=12345", "server.api_key=z"}};
  const Config config = load_config(
      overrides, {{"REPRISE_SERVER_KEYS_BUILD_FARM", "x"}, {"REPRISE_SERVER_KEYS_F_G", "y"}});
  CHECK(config.settings.server.keys ==
        std::map<std::string, std::string>{
            {"build-farm", "x"}, {"b@c.d", "b"}, {"e", "12345"}, {"f_g", "y"}});
  CHECK(config.origin("server.keys.build-farm") == "REPRISE_SERVER_KEYS_BUILD_FARM");
  CHECK_NOTHROW(with_set("server.keys." + std::string(64, 'a') + "=k"));
  CHECK_THROWS_WITH(load_config({folder.write("q.toml", "server.keys = {a-b = '1', a_b = '2'}")},
                                {{"REPRISE_SERVER_KEYS_A_B", "x"}}),
                    ContainsSubstring("a-b or of a_b"));
}

TEST_CASE("a fault in the owners' keys is named, and no key is") {
  const std::pair<std::string, const char*> faults[] = {
      {"a = '4711'\nb = '4711'", "server.keys.b is the same key as server.keys.a"},
      {"a = '4711'\n[server]\napi_key = '4711'", "the same key as server.api_key"},
      {"default = '4711'\n[server]\napi_key = '47112'", "keys of one owner"},
      {"a = ''", "server.keys.a is empty"},
      {"a = 4711", "must be a string"},
      {"a = '4711 '", "without spaces"},
      {"'a 4711' = 'b'", "a name in server.keys"},
      {"'' = '4711'", "a name in server.keys"},
      {std::string(65, 'a') + " = '4711'", "1 to 64"},
      {"a = '1'\na = '4711'", "each key once"},
      {"a = '1'\n\nb = 4711e9999", "not valid TOML"}};
  for (const auto& [lines, words] : faults) {
    CHECK_THROWS_WITH(with_profile("[server.keys]\n" + lines),
                      ContainsSubstring(words) && !ContainsSubstring("4711"));
  }
  CHECK_THROWS_WITH(with_set("server.keys={a='4711'}"),
                    ContainsSubstring("server.keys.NAME") && !ContainsSubstring("4711"));
}

TEST_CASE("no error shows the key") {
  for (const char* text :
       {"server.api_key = 4711", "server.api_key = 4711e9999", "server.api_key = ['4711']",
        "server.api_key = 'a 4711'", "server.apikey = '4711'"}) {
    CHECK_THROWS_WITH(with_profile(text), !ContainsSubstring("4711"));
  }
  CHECK_THROWS_WITH(with_set("server.api_key 4711"), !ContainsSubstring("4711"));
}

}  // namespace
}  // namespace reprise
