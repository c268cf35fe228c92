#include "headrace/cli/program.h"

int main(int argc, char** argv) { return headrace::run_program({argv + 1, argv + argc}); }
