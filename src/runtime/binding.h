#pragma once

#include "runtime/plan_set.h"

namespace ingot::runtime {

/// A plan at one set of sizes. `dims`, `bytes` and `is_late` go by port: the inputs, then the outputs. Where the data
/// decides an output's shape, they are its bounds.
struct Binding {
  Choice choice;
  std::vector<Dims> dims;
  std::vector<size_t> bytes;     // 0 for a late output
  std::vector<bool> is_late;     // whether it is staged in memory that grows during the run
  bool is_widenable = false;     // whether the plan has a check that widening would cure
  bool reads_back = false;       // whether its launch waits for the device
  bool draws = false;            // random numbers
  bool is_captured = false;      // in a graph of the caller's
  std::vector<void*> addresses;  // by buffer
  uint64_t memory_version = 0;   // that `addresses` point into
  std::unique_ptr<Launcher> launcher;
  std::unique_ptr<Executable> steps;  // both are made for `time_steps`
  std::unique_ptr<Launcher> step_launcher;
};

/// Without addresses or a launcher.
Binding make_binding(Choice choice, const Signature& signature);

/// The sizes of the run after these two, if they are a decoder's steps and its plan takes one more such step.
std::optional<Sizes> next_step(const Binding& before, const Binding& latest);

/// Throws an Error that names the port if they do not fit size_t.
size_t byte_count(std::string_view name, DType dtype, const Dims& dims);

}  // namespace ingot::runtime
