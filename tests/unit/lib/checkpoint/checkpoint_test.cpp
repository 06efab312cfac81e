#include "core/lib/checkpoint/checkpoint.hpp"

#include <functional>

#include "core/lib/checkpoint/file_checks.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/damage.hpp"
#include "tests/support/gguf_builder.hpp"
#include "tests/support/scratch_folder.hpp"

namespace reprise::test {
namespace {

using Gguf = GgufBuilder;
using Files = std::map<std::string, std::string>;
using Numbers = std::vector<double>;
using Texts = std::vector<std::string>;
using Shape = std::vector<std::uint64_t>;

constexpr std::int64_t kLargestOdd = (1LL << 53) - 1;  // that a double can hold
const char* const kIndex = "model.safetensors.index.json";
const char* const kPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";

Gguf small_gguf() {
  Gguf file{.tensors = {{"norm", {8}, REPRISE_F32, 0}, {"matrix", {32, 2}, REPRISE_Q8_0, 64}},
            .data = std::string(64, 'n') + std::string(68, 'm')};
  file.values.insert({{"flag", Gguf::flag(true)},
                      {"real", Gguf::real(0.5)},
                      {"wide", raw(11U) + raw<std::int64_t>(-(1LL << 40))},
                      {"seeds", Gguf::list_of(10, 2) + raw(kLargestOdd) + raw(kLargestOdd + 1)},
                      {"signed", Gguf::list_of(11, 1) + raw(-kLargestOdd)},
                      {"integers", Gguf::integers({-1, 2})},
                      {"texts", Gguf::texts({"a", "", "bc"})}});
  return file;
}

std::string safetensors(const std::string& header, const std::string& data = "12345678") {
  return Gguf::counted(header) + data;
}

std::string one_tensor(const std::string& dtype, const std::string& shape,
                       const std::string& offsets) {
  return safetensors(R"({"a":{"dtype":")" + dtype + R"(","shape":)" + shape +
                     R"(,"data_offsets":)" + offsets + "}}");
}

Files sharded_folder() {
  return {{"config.json", R"({"model_type":"tiny","tied":true,"none":null,"ends":[1,2],)"
                          R"("rope":{"factor":8.5,"kind":"x"},"mixed":[{"a":1},"b"]})"},
          {kIndex, R"({"weight_map":{"a":"1.safetensors","b":"2.safetensors"}})"},
          {"1.safetensors", one_tensor("BF16", "[1,4]", "[0,8]")},
          {"2.safetensors",
           safetensors(R"({"b":{"dtype":"F32","shape":[],"data_offsets":[0,4]}})", "wxyz")}};
}

void write_all(const ScratchFolder& folder, const Files& files) {
  for (const auto& [name, bytes] : files) folder.write(name, bytes);
}

std::string contents(const StoredTensor& tensor) {
  std::string bytes(stored_bytes(tensor), '\0');
  tensor.file->read(tensor.offset, bytes.size(), bytes.data());
  return bytes;
}

/// A checkpoint that opens must keep its promise that every tensor can be read.
std::string refusal_of(const std::filesystem::path& path) {
  Checkpoint checkpoint;
  std::string message = refusal([&] { checkpoint = open_checkpoint(path); });
  for (const auto& [name, tensor] : checkpoint.tensors) contents(tensor);
  return message;
}

void check_refused(const std::filesystem::path& path, const std::string& expected) {
  CHECK_THAT(refusal_of(path), ContainsSubstring(expected) && ContainsSubstring(path.string()));
}

/// Cuts `name` at every length, then corrupts it at random. `model` is what is opened.
void check_damage(const ScratchFolder& folder, const std::string& name, const std::string& bytes,
                  const std::filesystem::path& model) {
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    CAPTURE(name, length);
    folder.write(name, bytes.substr(0, length));
    REQUIRE_THAT(refusal_of(model), ContainsSubstring(name));
  }
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    folder.write(name, corrupted(bytes, random));
    refused += refusal_of(model).empty() ? 0 : 1;
  }
  CHECK(refused > 1000);
  folder.write(name, bytes);
  CHECK(refusal_of(model).empty());
}

TEST_CASE("a GGUF file gives its keys and tensors") {
  const ScratchFolder folder;
  Gguf file = small_gguf();
  file.version = GENERATE(2, 3);
  file.alignment = GENERATE(8, 32, 64);
  if (file.alignment != 32) file.values["general.alignment"] = Gguf::whole(file.alignment);
  const std::string long_text(GENERATE(1, 200'000), 'x');
  file.values["long"] = Gguf::text(long_text);

  const Checkpoint checkpoint = open_checkpoint(folder.write("model", file.bytes()));
  CHECK(checkpoint.architecture == "tiny");
  CHECK(*checkpoint.numbers("flag") == Numbers{1});
  CHECK(*checkpoint.numbers("real") == Numbers{0.5});
  CHECK(*checkpoint.numbers("wide") == Numbers{-0x1p40});
  CHECK(*checkpoint.numbers("seeds") == Numbers{0x1p53 - 1, 0x1p53});
  CHECK(*checkpoint.numbers("signed") == Numbers{1 - 0x1p53});
  CHECK(*checkpoint.numbers("integers") == Numbers{-1, 2});
  CHECK(*checkpoint.texts("texts") == Texts{"a", "", "bc"});
  CHECK(*checkpoint.texts("long") == Texts{long_text});
  CHECK(checkpoint.numbers("texts") == nullptr);
  CHECK(checkpoint.tensors.at("matrix").shape == Shape{2, 32});
  CHECK(contents(checkpoint.tensors.at("matrix")) == std::string(68, 'm'));
}

TEST_CASE("a folder gives its flattened config and the tensors of every shard") {
  const ScratchFolder folder;
  Files files = sharded_folder();
  files["config.json"] = "\xEF\xBB\xBF" + files["config.json"] + "\r\n";
  write_all(folder, files);
  std::filesystem::rename(folder.path() / "2.safetensors", folder.path() / "blob");
  std::filesystem::create_symlink("blob", folder.path() / "2.safetensors");  // as in a hub cache

  const Checkpoint checkpoint = open_checkpoint(folder.path());
  CHECK(checkpoint.format == REPRISE_FORMAT_HUGGING_FACE);
  const decltype(Checkpoint::metadata) expected = {
      {"model_type", Texts{"tiny"}}, {"tied", Numbers{1}},      {"ends", Numbers{1, 2}},
      {"rope.factor", Numbers{8.5}}, {"rope.kind", Texts{"x"}}, {"mixed.0.a", Numbers{1}},
      {"mixed.1", Texts{"b"}}};
  CHECK((checkpoint.metadata == expected));
  CHECK(checkpoint.tensors.at("a").type == REPRISE_BF16);
  CHECK(checkpoint.tensors.at("a").shape == Shape{1, 4});
  CHECK(contents(checkpoint.tensors.at("a")) == "12345678");
  CHECK(contents(checkpoint.tensors.at("b")) == "wxyz");
}

TEST_CASE("a folder's small integer tensors are settings, and its large ones are left out") {
  const auto opened = [](const std::string& dtype, std::size_t count, const std::string& data) {
    const ScratchFolder folder;
    write_all(folder, sharded_folder());
    folder.write(
        "1.safetensors",
        safetensors(R"({"a":{"dtype":")" + dtype + R"(","shape":[)" + std::to_string(count) +
                        R"(],"data_offsets":[0,)" + std::to_string(data.size()) + "]}}",
                    data));
    const Checkpoint checkpoint = open_checkpoint(folder.path());
    CHECK(checkpoint.tensors.size() == 1);
    return checkpoint.numbers("a") != nullptr ? *checkpoint.numbers("a") : Numbers();
  };
  CHECK(opened("I64", 2, raw(kLargestOdd) + raw(-kLargestOdd)) == Numbers{0x1p53 - 1, 1 - 0x1p53});
  CHECK(opened("U64", 1, raw(1ULL << 63)) == Numbers{0x1p63});
  CHECK(opened("I32", 2, raw(-7) + raw(70000)) == Numbers{-7, 70000});
  CHECK(opened("U16", 2, raw(-1)) == Numbers{65535, 65535});
  CHECK(opened("I8", 2, "\xFF\x02") == Numbers{-1, 2});
  CHECK(opened("BOOL", 4096, std::string(4096, 1)) == Numbers(4096, 1));
  CHECK(opened("U8", 4097, std::string(4097, 1)).empty());
}

TEST_CASE("every truncation is refused, and no corruption does worse") {
  const ScratchFolder folder;
  check_damage(folder, "model.gguf", small_gguf().bytes(), folder.path() / "model.gguf");
  write_all(folder, sharded_folder());
  for (const auto& [name, bytes] : sharded_folder())
    check_damage(folder, name, bytes, folder.path());
}

TEST_CASE("a wrong GGUF file is refused by name") {
  const std::vector<std::pair<std::string, std::function<void(Gguf&)>>> cases = {
      {"version 1", [](Gguf& f) { f.version = 1; }},
      {"big-endian", [](Gguf& f) { f.version = 3U << 24; }},
      {"general.architecture", [](Gguf& f) { f.values.erase("general.architecture"); }},
      {"NAME-00001-of-00003.gguf",
       [](Gguf& f) {
         f.values = {{"split.count", Gguf::whole(3)}};
       }},
      {"power of two", [](Gguf& f) { f.values["general.alignment"] = Gguf::whole(0); }},
      {"power of two", [](Gguf& f) { f.values["general.alignment"] = Gguf::whole(48); }},
      {"truncated", [](Gguf& f) { f.values["x"] = Gguf::list_of(8, 1ULL << 60); }},
      {"neither numbers nor text", [](Gguf& f) { f.values["x"] = Gguf::list_of(9, 1); }},
      {"\"matrix\" as type NVFP4, which is not supported; use the model's Q4_K_M",
       [](Gguf& f) { f.tensors[1].type = 40; }},
      {"as type 999", [](Gguf& f) { f.tensors[1].type = 999; }},
      {"rows of 31 values", [](Gguf& f) { f.tensors[1].extents = {31}; }},
      {"impossible shape",
       [](Gguf& f) {
         f.tensors[0].extents = {1ULL << 32, 1ULL << 32};
       }},
      {"impossible shape",
       [](Gguf& f) {
         f.tensors[0].extents = {8, 0};
       }},
      {"too many dimensions", [](Gguf& f) { f.tensors[0].extents.resize(9, 1); }},
      {"not aligned", [](Gguf& f) { f.tensors[0].offset = 4; }},
      {"truncated", [](Gguf& f) { f.tensors[0].offset = -32ULL; }},
      {"overlap", [](Gguf& f) { f.tensors[0].offset = 96; }},
      {"twice", [](Gguf& f) { f.tensors[1].name = "norm"; }},
      {"no name for a tensor", [](Gguf& f) { f.tensors[1].name = "a\nb"; }}};
  const ScratchFolder folder;
  for (const auto& [expected, change] : cases) {
    Gguf file = small_gguf();
    change(file);
    check_refused(folder.write("model.gguf", file.bytes()), expected);
  }
}

TEST_CASE("a large file cannot claim a large header") {
  const ScratchFolder folder;
  Gguf file;
  file.values["x"] = Gguf::list_of(0, 100'000'000);
  const auto path = folder.write("model.gguf", file.bytes());
  std::filesystem::resize_file(path, 200'000'000);
  check_refused(path, "of memory");
}

TEST_CASE("a file of another kind is refused by name") {
  const ScratchFolder folder;
  check_refused(folder.path() / "absent.gguf", "cannot open");
  check_refused(folder.write("a.gguf", ""), "is empty");
  check_refused(folder.write("a.gguf", kPointer), "Git LFS pointer");
  check_refused(folder.write("a.gguf", "<!DOCTYPE html>"), "web page");
  check_refused(folder.write("a.gguf", "hello"), "not a GGUF file");
  check_refused(folder.write("a.bin", "tjgg...."), "old GGML");
  check_refused(folder.write("a.bin", "PK\x03\x04"), "PyTorch");
  check_refused(folder.write("a.q4nx", "...."), "Q4NX");
  check_refused(folder.write("a.safetensors", safetensors("{}")), "give the folder");
}

TEST_CASE("a wrong folder is refused by name") {
  const auto index = [](const std::string& map) {
    return Files{{kIndex, R"({"weight_map":)" + map + "}"}};
  };
  const std::vector<std::pair<std::string, Files>> cases = {
      {"no model_type", {{"config.json", "{}"}}},
      {"not a JSON object", {{"config.json", "[]"}}},
      {"\"gptq\"", {{"config.json", R"({"quantization_config":{"quant_method":"gptq"}})"}}},
      {"MLX", {{"config.json", R"({"quantization":{"bits":4},"quantization_config":{}})"}}},
      {"MLX", {{"1.safetensors", safetensors(R"({"__metadata__":{"format":"mlx"}})")}}},
      {"Git LFS pointer", {{"1.safetensors", kPointer}}},
      {"header claims", {{"1.safetensors", raw(~0ULL) + "{}"}}},
      {"type \"F8_E5M2\"", {{"1.safetensors", one_tensor("F8_E5M2", "[8]", "[0,8]")}}},
      {"type \"Q8_0\"", {{"1.safetensors", one_tensor("Q8_0", "[32]", "[0,34]")}}},
      {"\"weight\" as type \"I8\"",
       {{kIndex, R"({"weight_map":{"weight":"1.safetensors"}})"},
        {"1.safetensors",
         safetensors(R"({"weight":{"dtype":"I8","shape":[8],"data_offsets":[0,8]}})")}}},
      {"do not fit", {{"1.safetensors", one_tensor("F32", "[1]", "[0,8]")}}},
      {"lacks a valid", {{"1.safetensors", one_tensor("F32", "[-2]", "[0,8]")}}},
      {"truncated", {{"1.safetensors", one_tensor("F32", "[2]", "[18446744073709551612,4]")}}},
      {"twice", {{"2.safetensors", one_tensor("F32", "[2]", "[0,8]")}}},
      {"no weight_map", index("{}")},
      {"no file of this folder", index(R"({"a":"../1.safetensors"})")},
      {"no file of this folder", index(R"({"a":"1.safetensors\u0000x"})")},
      {"3.safetensors is missing", index(R"({"a":"3.safetensors"})")},
      {"does not hold it", index(R"({"a":"2.safetensors"})")}};
  for (const auto& [expected, changes] : cases) {
    const ScratchFolder folder;
    write_all(folder, sharded_folder());
    write_all(folder, changes);
    check_refused(folder.path(), expected);
  }
}

TEST_CASE("a folder without a model says what it holds") {
  const Files cases = {{"pytorch_model.bin", "PyTorch"},
                       {"model.q4nx", "Q4NX"},
                       {"a.gguf", "give the path of that file"},
                       {"adapter_config.json", "LoRA"},
                       {"1.safetensors", "download the whole model"},
                       {"model.safetensors", "no config.json"},
                       {"notes.txt", "no model.safetensors"}};
  for (const auto& [name, expected] : cases) {
    const ScratchFolder folder;
    folder.write(name, "x");
    check_refused(folder.path(), expected);
  }
}

}  // namespace
}  // namespace reprise::test
