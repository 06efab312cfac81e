// ggml-probe NAME FOLDER: lists the cards of ggml's backend NAME, for survey.cpp.
#include <cstdlib>
#include <iostream>

#include "library.hpp"
#include "survey.hpp"

using namespace reprise::ggml;

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: ggml-probe cuda|metal|vulkan FOLDER\n";
    return 2;
  }
  int status = 0;
  try {
    set_message_sink([](bool /*is_error*/, const std::string& line) { std::cerr << line << '\n'; });
    open_library("cpu", argv[2]);
    for (const Card& card : open_library(argv[1], argv[2]).cards) {
      std::cout << '\n'
                << kCardLine << card.total_bytes << ' ' << card.free_bytes << ' ' << card.integrated
                << ' ' << card.name;
    }
    std::cout << '\n' << kEndLine;
  } catch (const std::exception& error) {
    std::cout << '\n' << kMissingLine << error.what();
    status = 1;
  }
  std::cout << '\n' << std::flush;
  std::_Exit(status);  // Drivers can be slow to shut down.
}
