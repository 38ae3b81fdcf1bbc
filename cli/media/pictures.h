// PNG and JPEG files.
#pragma once

#include "ingot/ports.h"

namespace ingot::cli {

/// Both give the upright picture as [rows, columns, channels]: grey or RGB, and then alpha if the file has it.
/// The samples are U8, or U16 for a PNG of 16 bits.
Tensor decode_png(std::string_view bytes);
Tensor decode_jpeg(std::string_view bytes);

/// Such a picture with the input's axes and channels.
Tensor picture_for(const Tensor& picture, const TensorInfo& input);

}  // namespace ingot::cli
