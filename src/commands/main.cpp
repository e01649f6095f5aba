#include "commands/commands.h"
#include "os/environment.h"

int main(int argc, char** argv) {
  using namespace cnnbench::commands;
  return run_program(main_program(), cnnbench::os::program_arguments(argc, argv));
}
