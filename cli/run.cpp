#include <algorithm>

#include "errors.h"
#include "open.h"
#include "result_files.h"
#include "tensor_files.h"
#include "terminal.h"
#include "volumes/image_axes.h"
#include "volumes/tiles.h"

namespace ingot::cli {
namespace {

using Files = std::map<std::string, VolumeFile>;

Tensors read_whole(const Engine& engine, const Files& files) {
  Tensors tensors;
  for (const auto& [name, file] : files) {
    const Volume& volume = file.volume;
    const auto required = std::ranges::find(engine.inputs(), name, &TensorInfo::name);
    const TensorInfo& input = required != engine.inputs().end()
                                  ? *required
                                  : *std::ranges::find(engine.optional_inputs(), name, &TensorInfo::name);
    if (file.geometry || is_image_for(input, volume.dims)) check_not_too_large(engine, input, volume.dims);
    const TensorInfo wanted = file.geometry ? input : TensorInfo{name, volume.dtype};
    tensors[name] = as_input(read_box(volume, Dims(volume.dims.size()), volume.dims, wanted), input);
  }
  return tensors;
}

Tensors run_whole(const Engine& engine, const Files& files) {
  try {
    return engine.run(read_whole(engine, files));
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (message.find("out of") == message.npos || message.find("memory") == message.npos) throw;
    fail("{}; --tile runs a large image or volume in patches", message);
  }
}

std::optional<Geometry> largest_image(const Files& files) {
  std::optional<Geometry> largest;
  for (const auto& [name, file] : files) {
    if (file.geometry && (!largest || element_count(file.volume.dims) > element_count(largest->dims))) {
      largest = file.geometry;
    }
  }
  return largest;
}

}  // namespace

void run_command(const Arguments& arguments) {
  std::optional<TileOptions> tiling = parse_tiling(arguments);
  const ResultOptions options = parse_result_options(arguments);
  const Engine engine = open_engine(arguments);
  const Files files = open_inputs(arguments.inputs, engine.inputs(), engine.optional_inputs());
  UsedFiles used(arguments);
  for (const auto& [name, file] : files) used.add(file.path, "the input");
  ResultFiles results(arguments.output, engine.outputs(), options, largest_image(files), std::move(used));
  if (tiling) {
    std::map<std::string, Volume> volumes;
    for (const auto& [name, file] : files) volumes[name] = file.volume;
    tiling->progress = show_progress;
    run_tiled(engine, volumes, std::bind_front(&ResultFiles::write, &results), *tiling);
  } else {
    for (const auto& [name, result] : run_whole(engine, files)) {
      results.write(name, result.dims(), Dims(result.dims().size()), result);
    }
  }
  clear_progress();
  stop_if_interrupted();
  results.finish();
}

}  // namespace ingot::cli
