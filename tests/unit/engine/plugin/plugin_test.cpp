#include <reprise/plugin.hpp>

#include "core/engine/config/config.hpp"
#include "core/engine/plugin/registry.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace reprise {
namespace {
namespace fs = std::filesystem;

fs::path built(const char* name) { return install_folder() / "plugins" / name; }

PluginRegistry samples(const std::vector<std::string>& assignments = {},
                       const Variables& variables = {}) {
  return {{built("samples")}, load_config({.assignments = assignments}, variables).plugin_options};
}

TEST_CASE("a plugin reads its own options, checked and in one spelling") {
  PluginRegistry registry = samples(
      {"plugin.sample.pool_size=1.5 MiB", "plugin.sample.label=007", "plugin.sample.ratio=1"},
      {{"REPRISE_PLUGIN_SAMPLE_TWO_POOL_SIZE", "2k"}, {"REPRISE_PLUGIN_SAMPLE_COLOUR", "blue"}});
  const reprise_host* host = registry.backend("sample").host;
  const sdk::Host one(host);
  CHECK(one.option("pool_size") == "1572864");
  CHECK(one.option("label") == "007");
  CHECK(one.option("ratio") == "1");
  CHECK(one.option("colour") == "blue");
  CHECK(one.option("usable") == "true");
  CHECK_THROWS(one.option("undeclared"));
  CHECK(host->find_interface(host, "reprise.log/99") == nullptr);
  const sdk::Host two(registry.backend("sample_two").host);
  CHECK(two.option("pool_size") == "2048");
  CHECK(two.option("colour") == "red");
}

TEST_CASE("a name may have dashes, which variables spell as underscores") {
  const Config config = load_config({.assignments = {"plugin.sample-two.label=set"}},
                                    {{"REPRISE_PLUGIN_SAMPLE_TWO_COLOUR", "blue"}});
  PluginRegistry registry({built("dashed"), built("samples")}, config.plugin_options);
  const sdk::Host host(registry.backend("sample-two").host);
  CHECK(host.option("label") == "set");
  CHECK(host.option("colour") == "blue");
  REQUIRE(registry.skipped().size() == 1);
  CHECK_THAT(registry.skipped()[0].reason, ContainsSubstring("sample_two is taken by"));
}

TEST_CASE("a build id covers the binary that was loaded and the options' values") {
  const std::string plain = samples().backend("sample").build_id;
  CHECK(plain.size() == 16);
  CHECK(samples({"plugin.sample.pool_size=1024"}).backend("sample").build_id == plain);
  CHECK(samples({"plugin.sample.pool_size=1025"}).backend("sample").build_id != plain);
  CHECK(samples().backend("sample_two").build_id != plain);
  CHECK(
      PluginRegistry({built("samples")}, {}, built("samples")).backend("sample").build_id.empty());

  const test::ScratchFolder folder;
  fs::copy_file(built("samples/sample.so"), folder.path() / "copy.so");
  PluginRegistry registry({folder.path()}, {});
  fs::remove(folder.path() / "copy.so");
  folder.write("copy.so", "rebuilt meanwhile");
  CHECK(registry.backend("sample").build_id == plain);
}

TEST_CASE("a bad option stops the start") {
  const std::pair<std::string, std::string> faults[] = {
      {"color=red", "the nearest is plugin.sample.colour"},
      {"colour=green", R"(one of ["red", "blue"])"},
      {"priority=10", "from -9 to 9"},
      {"ratio=nan", "from 0 to 1"},
      {"usable=1", "true or false"},
      {"pool_size=-1", "a size"},
  };
  for (const auto& fault : faults) {
    CHECK_THROWS_WITH(samples({"plugin.sample." + fault.first}), ContainsSubstring(fault.second));
  }
  CHECK_THROWS_WITH(samples({}, {{"REPRISE_PLUGIN_SAMPLE_COLOR", "red"}}),
                    ContainsSubstring("the nearest is REPRISE_PLUGIN_SAMPLE_COLOUR"));
}

TEST_CASE("auto takes the usable backend of highest priority") {
  const std::string one = "plugin.sample.";
  const std::string two = "plugin.sample_two.";
  CHECK(samples({one + "priority=1", two + "priority=2"}).backend("auto").name == "sample_two");
  CHECK(samples({one + "priority=2", two + "priority=1"}).backend("auto").name == "sample");
  CHECK(samples({one + "priority=0", two + "priority=2", two + "usable=false"})
            .backend("auto")
            .name == "sample");
  CHECK_THROWS_WITH(
      samples({one + "usable=false"}).backend("auto"),
      ContainsSubstring("sample has no device") && ContainsSubstring("sample_two runs only when"));
  CHECK_THROWS_WITH(PluginRegistry({}, {}).backend("auto"),
                    ContainsSubstring("no backend is installed"));
}

TEST_CASE("a named backend is never replaced by another") {
  PluginRegistry registry = samples({"plugin.sample.usable=false"});
  CHECK_THROWS_WITH(registry.backend("sample"), ContainsSubstring("sample has no device"));
  CHECK_THROWS_WITH(registry.backend("absent"), ContainsSubstring("installed: sample, sample_two"));
}

TEST_CASE("families are found by architecture") {
  CHECK(samples().family("sample_two_net").name == "sample_two");
  CHECK(samples().family("shared_net").name == "sample");
  CHECK(samples({"plugin.sample.usable=false"}).family("shared_net").name == "sample_two");
  CHECK_THROWS_WITH(samples().family("other"),
                    ContainsSubstring("known: sample_net, sample_two_net, shared_net"));
}

TEST_CASE("a faulty plugin is skipped with its reason, and the others load") {
  const std::pair<const char*, const char*> faults[] = {
      {"no descriptor", "failed to set itself up"},
      {"newer ABI", "update Reprise"},
      {"short descriptor", "too short"},
      {"no name", "incomplete"},
      {"bad name", "\"My.Plugin\""},
      {"reserved name", "reserve"},
      {"no probe", "incomplete"},
      {"no options", "options is missing"},
      {"short option", "one of its options"},
      {"repeated option", "ratio twice"},
      {"unknown type", "unknown type"},
      {"bad default", "\"maybe\""},
      {"short table", "reprise.backend/"},
      {"null function", "reprise.backend/"},
      {"no architectures", "reprise.family/"},
      {"empty quantizer", "reprise.kv-quantizer/"},
      {"empty tier", "reprise.cache-tier/"},
      {"empty policy", "reprise.cache-policy/"},
  };
  for (const auto& fault : faults) {
    CAPTURE(fault.first);
    setenv("REPRISE_TEST_FAULT", fault.first, 1);
    const PluginRegistry registry({built("faulty"), built("samples")}, {});
    CHECK(registry.all().size() == 2);
    REQUIRE(registry.skipped().size() == 1);
    CHECK_THAT(registry.skipped()[0].reason, ContainsSubstring(fault.second));
  }
  setenv("REPRISE_TEST_FAULT", "longer structs", 1);
  CHECK(PluginRegistry({built("faulty")}, {}).all().size() == 1);
}

TEST_CASE("files that are no plugins are skipped, and the first of two names wins") {
  const test::ScratchFolder folder;
  const fs::path& path = folder.path();
  folder.write("a_text.so", "not a library");
  fs::copy_file(built("samples/sample.so"), path / "b_cut.so");
  fs::resize_file(path / "b_cut.so", 5000);
  fs::copy_file(built("foreign/foreign.so"), path / "c_foreign.so");
  fs::create_symlink("nowhere", path / "d_dangling.so");
  fs::copy_file(built("samples/sample.so"), path / "mine.so");
  folder.write("notes.txt", "");

  const PluginRegistry registry({path, path / ".", built("samples")}, {});
  CHECK(registry.find("sample", REPRISE_BACKEND_INTERFACE).file() == path / "mine.so");
  REQUIRE(registry.skipped().size() == 5);
  CHECK_THAT(registry.skipped()[0].reason, ContainsSubstring("cannot be loaded"));
  CHECK(registry.skipped()[1].file == path / "b_cut.so");
  CHECK_THAT(registry.skipped()[2].reason, ContainsSubstring("lacks reprise_plugin_entry"));
  CHECK(registry.skipped()[3].file == path / "d_dangling.so");
  CHECK_THAT(registry.skipped()[4].reason, ContainsSubstring("is taken by"));
}

}  // namespace
}  // namespace reprise
