#include "commands/commands.h"

int main(int argc, char** argv) {
  using namespace cnnbench::commands;
  return run_program(main_program(), {argv + 1, argv + argc});
}
