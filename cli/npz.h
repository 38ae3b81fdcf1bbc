// NumPy's .npz archives.
#pragma once

#include "ingot/ingot.h"

namespace ingot::cli {

/// The arrays that bear the names of the inputs; or else, for one input, the archive's only array of numbers.
/// Whatever else it holds, such as labels or text, is passed over, unless it bears an optional input's name.
Tensors parse_npz(std::string_view bytes, const std::vector<TensorInfo>& inputs,
                  const std::vector<TensorInfo>& optional);

}  // namespace ingot::cli
