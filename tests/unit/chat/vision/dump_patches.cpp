// dump_patches MODEL PICTURE [KEY=VALUE]...
// Writes the rows that the model's image processor gives its encoder, tile after tile, to standard
// output, for comparison with other implementations.
#include <iostream>

#include "core/chat/vision/vision.hpp"
#include "core/lib/base/file.hpp"

using namespace reprise;

int main(int argc, char** argv) try {
  if (argc < 3) throw Error("usage: dump_patches MODEL PICTURE [KEY=VALUE]...");
  Runtime runtime = start_runtime({.assignments = {argv + 3, argv + argc}});
  const Checkpoint checkpoint = open_checkpoint(argv[1]);
  const ModelGraph text(checkpoint, runtime.plugins.family(checkpoint.architecture),
                        WeightFormat::as_stored);
  const auto encoder = describe_vision_encoder(runtime, checkpoint);
  const vision::ImageProcessor processor(
      runtime.plugins.get<reprise_image_processor>(encoder->graph().image_processor,
                                                   REPRISE_IMAGE_PROCESSOR_INTERFACE),
      vision::image_setup(text, *encoder, runtime.settings.model.picture_tokens));

  const File file(argv[2]);
  std::string bytes(file.size(), '\0');
  file.read(0, bytes.size(), bytes.data());
  const image::Pixels pixels = image::decode(bytes, [](std::uint64_t /*pixels*/) {});
  const auto resized = processor.resize(pixels);
  const sdk::ImageLayout layout = processor.lay_out(pixels.width, pixels.height);
  std::uint32_t tile = 0;
  for (const sdk::ImageSpan& span : layout.spans) {
    if (!span.is_tile()) continue;
    const std::vector<float> rows = processor.cut(resized, tile++, span.patch_count).inputs;
    std::cout.write(reinterpret_cast<const char*>(rows.data()), rows.size() * sizeof(float));
  }
  return std::cout.flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
