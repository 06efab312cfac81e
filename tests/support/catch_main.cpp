#define CATCH_CONFIG_RUNNER
#include "tests/support/catch.hpp"

// NOLINTNEXTLINE(bugprone-exception-escape): Catch2 reports what a test throws.
int main(int argc, char** argv) { return Catch::Session().run(argc, argv); }
